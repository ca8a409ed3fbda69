"""Write data in a slow format to zarr, once, with its ids, labels and column names."""

import argparse

from ecb_dask.cli import cluster_flags, data_flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="a path or URL, or several shards of one table, in order")
    add("--out", metavar="DATA", required=True, help="a new zarr store")
    add("--labels", nargs="+", action="extend", metavar="COLUMN", help="keep these as labels, not features")
    add("--quiet", action="store_true", help="show no progress")
    data_flags.add_data_arguments(parser)
    data_flags.add_embed_arguments(parser)
    cluster_flags.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from ecb_dask.algorithms.stages import Stages
    from ecb_dask.errors import InputError
    from ecb_dask.estimators.progress import live_progress
    from ecb_dask.io.data.ingest import SCRATCH, ingest, shape_of
    from ecb_dask.io.data.readers import open_data
    from ecb_dask.io.locations import locate
    from ecb_dask.workflow.ingest import claim, with_vectors

    out, labels = locate(args.out), args.labels or ()
    if args.embed_model and not args.embed:
        raise InputError("--embed-model has nothing to embed; give --embed COLUMN.")
    scratch = f"{out}/{SCRATCH}"
    dataset = open_data(
        args.files, args.features, args.id, args.encoding, labels=labels, scratch=scratch, embed=args.embed
    )
    for name in labels:
        dataset.column(name, "--labels")
    with claim(out, dataset, args.embed_model) as needed:
        if needed:
            with (
                cluster_flags.executor(args, [locate(file) for file in args.files], out) as executor,
                live_progress(not args.quiet, executor.client) as progress,
            ):
                stages = Stages(executor, progress=progress)
                if args.embed:
                    dataset = with_vectors(dataset, out, args.embed_model, stages)
                with stages.stage("ingest"):
                    ingest(dataset, out, executor)
    n_rows, n_features = shape_of(out)
    print(f"{args.out} holds {n_rows:,} rows of {n_features:,} features.")
