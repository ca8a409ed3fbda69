"""Print a cluster file or a batch script, to edit for your site.

With no name, list them.
"""

import argparse
from pathlib import Path

from ecb_dask.errors import InputError

PACKAGE = Path(__file__).parents[1]
# A wheel holds copies in `templates`; an editable install reads those of the checkout.
FOLDERS = [PACKAGE / "templates", PACKAGE.parent / "cluster_configs", PACKAGE.parent / "pipelines"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="for example slurm.yaml or one_node.sbatch")


def run(args: argparse.Namespace) -> None:
    folders = FOLDERS[:1] if FOLDERS[0].is_dir() else FOLDERS[1:]
    files = [f for kind in ("*.yaml", "*.sbatch") for folder in folders for f in sorted(folder.glob(kind))]
    texts = {file.name: file.read_text() for file in files}
    if args.name is None:
        for name, text in texts.items():
            print(f"{name:20}{next(line[2:] for line in text.splitlines() if line.startswith('# '))}")
    elif args.name in texts:
        print(texts[args.name], end="")
    else:
        raise InputError(f"There is no template {args.name}; choose from {', '.join(texts)}.")
