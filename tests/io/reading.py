"""The labels that a fit of a new run would take from `--labels`."""

from ecb_dask.blocks import Executor
from ecb_dask.io.labels.sources import read_source
from ecb_dask.workflow.record.record import Record
from ecb_dask.workflow.record.sources import take_sources


def read_labels(specs, dataset, unlabelled=None, encoding=None, table_column=None):
    """The labels, and how many of them a later source changed or took back."""
    record, specs = Record("", read=False), list(map(str, specs))
    how = unlabelled or -1, encoding, Executor.choose(in_memory=False), table_column
    record.remember({"unlabelled": unlabelled}, {})
    take_sources(record, [(spec, read_source(spec, dataset, *how)) for spec in specs])
    return record.labels(dataset.rows.n_rows), record.tally(specs)["n_corrected"]
