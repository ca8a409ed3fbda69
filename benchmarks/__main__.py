"""Run one benchmark, or list them all.

Each module in one of `FOLDERS` is a benchmark. The first line of its docstring says what it measures,
`add_flags(flags)` declares its flags, and `run(args)` prints its tables.
"""

import ast
import sys
import warnings
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from importlib import import_module
from pathlib import Path

FOLDERS = ("accuracy", "labels", "timing", "scale")
BENCHMARKS = {
    path.stem.replace("_", "-"): path
    for folder in FOLDERS
    for path in sorted(Path(__file__).parent.glob(f"{folder}/[!_]*.py"))
}


def summary(path: Path) -> str:
    """Return the first line of a module's docstring, without importing the module and its peers."""
    return ast.get_docstring(ast.parse(path.read_text(encoding="utf-8"))).splitlines()[0]


def listing() -> str:
    lines = ["usage: python -m benchmarks NAME [--help]"]
    for folder in FOLDERS:
        lines += ["", summary(Path(__file__).parent / folder / "__init__.py")]
        lines += [
            f"  {name:14}{summary(own)}" for name, own in BENCHMARKS.items() if own.parent.name == folder
        ]
    return "\n".join(lines)


def parser(name: str) -> ArgumentParser:
    path = BENCHMARKS[name]
    module = import_module(f"benchmarks.{path.parent.name}.{path.stem}")
    flags = ArgumentParser(
        f"python -m benchmarks {name}",
        description=module.__doc__,
        formatter_class=RawDescriptionHelpFormatter,
    )
    module.add_flags(flags)
    flags.set_defaults(run=module.run)
    return flags


def main(words: list[str]) -> None:
    if not words or words[0] in ("-h", "--help"):
        print(listing())
    elif words[0] not in BENCHMARKS:
        sys.exit(f"There is no benchmark {words[0]}.\n{listing()}")
    else:
        args = parser(words[0]).parse_args(words[1:])
        with warnings.catch_warnings(action="ignore"):  # A fit's cautions would break up the tables.
            args.run(args)


if __name__ == "__main__":
    main(sys.argv[1:])
