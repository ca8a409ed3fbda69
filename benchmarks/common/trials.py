"""The same draws of labels, fitted again under each variant of the method."""

from argparse import ArgumentParser, Namespace
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.common.datasets import SUITES, add_suite_flags, cases, hide
from benchmarks.common.field_sets import Labelling, UserSet, label
from benchmarks.common.refits import Refits
from ecb_dask import ECBClassifier

FIELDS = ("cells", "embeddings", "land", "sensors", "tables")


@dataclass(eq=False)
class Trial:
    """One data set with one draw of labels."""

    data: UserSet
    labelling: Labelling
    refits: Refits

    def fit(self) -> tuple[float, dict[str, float]]:
        """Return the error in %, and the views' weights."""
        data, (rows, scored, groups) = self.data, self.labelling
        y = hide(data.truth, rows)
        if data.grid is None and data.batch is None:
            model = self.refits.fit(y)
        else:
            model = ECBClassifier(random_state=0).fit(data.as_given, y, groups, batch=data.batch)
        return 100 * np.mean((model.transduction_ != data.truth)[scored]), model.view_weights_


def add_trial_flags(flags: ArgumentParser) -> None:
    add_suite_flags(flags, (*SUITES, *FIELDS))
    flags.add_argument("--fields", type=Path, metavar="FOLDER", help=f"the data of {', '.join(FIELDS)}")
    flags.set_defaults(suites=["book100", "graph", "uci"], splits=2)


def trials(args: Namespace, suite: str) -> list[Trial]:
    """A field's sets are labelled in each of the ways that `fields usual` has."""
    found = []
    if suite in SUITES:
        for name, data, splits in cases(args, suite):
            own, refits = UserSet(name, data.X, data.y), Refits(data.X)
            found += [Trial(own, Labelling.of(own, rows), refits) for rows in splits]
    elif args.fields:
        paths = sorted(args.fields.glob(f"{suite}_*.npz"))
        for own in (UserSet.read(path) for path in paths if not args.sets or path.stem in args.sets):
            draws = (label(own, design, seed) for design in own.designs for seed in range(args.splits))
            refits = Refits(own.X)
            found += [Trial(own, labelling, refits) for labelling in draws]
    if not found:
        raise SystemExit(f"The suite {suite} needs --fields FOLDER, with files named {suite}_*.npz.")
    return found


def change(before: np.ndarray, after: np.ndarray) -> str:
    """The mean change in the error, with the worst trial's."""
    return f"{np.mean(after - before):+.2f} ({np.max(after - before):+.1f})"
