"""Write a run's labels as CSV, Parquet or GeoTIFF, with the data's ids and the classes' names."""

import argparse

from ecb_dask.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", metavar="RUN", help="the --out of a finished `ecb fit` or `ecb predict`")
    add("--out", metavar="FILE", required=True, help="ends in .csv, .tsv, .parquet or .tif")
    add("--min-confidence", type=probability, default=0.0, metavar="P", help="give less sure rows no label")


def probability(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"give a probability from 0 to 1, not {text}")
    return float(text)


def run(args: argparse.Namespace) -> None:
    from ecb_dask.io.locations import exists, locate
    from ecb_dask.io.results.export import Export
    from ecb_dask.io.results.predictions import Predictions
    from ecb_dask.workflow.run import Run

    folder, out = locate(args.folder), locate(args.out)
    if exists(f"{folder}/zarr.json"):
        predictions = Predictions(folder)
    else:
        fitted = Run(folder)
        predictions, inputs = fitted.predictions, fitted.summary["inputs"]
        if out in (inputs["data"], *inputs["labels"]):
            raise InputError(f"{out} is one of the run's inputs; choose another --out.")
    export = Export(predictions, args.min_confidence)
    export.write(out)
    print(f"Wrote {predictions.n_rows:,} rows to {args.out}, {export.n_labelled:,} of them with a label.")
