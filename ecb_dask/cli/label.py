"""Label rows in the browser, a key each, and watch the error fall.

Each label is saved at once in the run, and the same command goes on from there.
"""

import argparse
import threading
from contextlib import suppress

from ecb_dask.cli import cluster_flags, data_flags
from ecb_dask.cli.fit import FRESH
from ecb_dask.cli.review_flags import add_show_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", help="a path or URL")
    add("--out", metavar="RUN", required=True, help="the run folder: new, or an earlier run's")
    add("--fresh", action="store_true", help=FRESH)
    add_show_argument(parser)
    add("--port", type=int, default=0, metavar="N", help="the page's port, on 127.0.0.1 (any free one)")
    add("--audit-rows", type=int, metavar="N", help="how many rows an audit draws (as last time, or 300)")
    data_flags.add_data_arguments(parser)
    data_flags.add_hint_arguments(parser)
    data_flags.add_embed_arguments(parser)
    data_flags.add_batch_argument(parser)
    cluster_flags.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from ecb_dask.io.locations import locate
    from ecb_dask.labelling.page import Page

    page = Page(
        data_flags.input_flags(args),
        args.out,
        args.show,
        args.audit_rows,
        args.port,
        lambda dataset: cluster_flags.executor(args, [dataset.path], locate(args.out), dataset.rows),
        args.fresh,
    )
    with suppress(KeyboardInterrupt):  # This is how it ends, and every label is saved by then.
        print(f"Open {page.url}\nKeep that address to yourself. Ctrl-C stops the page.", flush=True)
        threading.Event().wait()
    page.close(wait=False)
