"""Errors on cells, embeddings, scenes, sensors and tables, and how true the estimates are.

python -m benchmarks fields usual --data FOLDER [--sets land cells_baron] [--seeds 3] [--set spatial=False]
python -m benchmarks fields chosen --data FOLDER
python -m benchmarks fields absent --data FOLDER

usual   100 random labels, a few of each class, small patches, or 500 from one batch; beside the peers
chosen  20 random labels, or one a class, and then four batches of 20 from `suggest`
absent  some classes have no label, and their rows should be novel

`--set batch=False` keeps the batches from the fit.
common/field_sets.py describes the folder. All figures are in %:

error, balanced  wrong answers, over the rows and as a mean over the classes
off              from the estimated error to the true one
held, width      how often the 90% interval holds the true error, and its width
ece              from confidence to accuracy, as a mean over ten bins of equal count
surest           the error on the most confident fifth
shares           total variation distance from the answers' class shares to the true ones
peer             the error of the best peer on that line, with hindsight
auroc            of novelty, between the absent classes and those with labels
found, false     how much of each has a novelty over 0.5
named            how often the report names a group that is mostly of the absent classes
alarm            how often it names any group when every class has 5 labels

The estimate is of all unlabelled rows, so off, held and width are blank where under 85% of them are scored.
"""

from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import yaml
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from benchmarks.common import field_peers
from benchmarks.common.datasets import add_data_folder, hide
from benchmarks.common.field_sets import Labelling, UserSet, label, withheld_classes
from benchmarks.common.measure import table
from ecb_dask import ECBClassifier
from ecb_dask.report.findings import MAP_ROWS
from ecb_dask.review.regions import unreached_regions
from ecb_dask.review.stratified import Reference, draw_stratified

LEAST_SCORED = 0.85
BATCHES, BATCH_SIZE = 4, 20
QUALITY = ("error", "balanced", "off", "held", "width", "ece", "surest", "shares")
COLUMNS = {"usual": QUALITY, "chosen": QUALITY, "absent": ("auroc", "found", "false", "named", "alarm")}


def fit(data: UserSet, labelling: Labelling, settings: dict) -> ECBClassifier:
    settings = {"random_state": 0, **settings}
    batch = data.batch if settings.pop("batch", True) else None
    model = ECBClassifier(**settings)
    return model.fit(data.as_given, hide(data.truth, labelling.rows), labelling.groups, batch=batch)


def quality(model: ECBClassifier, data: UserSet, labelling: Labelling) -> list[float]:
    truth, answers = data.truth[labelling.scored], model.transduction_[labelling.scored]
    confidence, right = model.label_distributions_[labelling.scored].max(axis=1), answers == truth
    error, (low, high) = 1 - right.mean(), model.error_interval_

    of_the_estimate = [abs(model.estimated_error_ - error), low <= error <= high, high - low]
    if len(truth) < LEAST_SCORED * (len(data.truth) - len(labelling.rows)):
        of_the_estimate = [np.nan] * 3
    ranked = (-confidence).argsort(stable=True)
    ece = np.mean([abs(np.mean(confidence[part] - right[part])) for part in np.array_split(ranked, 10)])
    surest = 1 - right[ranked[: len(ranked) // 5]].mean()
    surplus = np.bincount(np.r_[answers, truth], np.repeat([1, -1], len(truth))).clip(min=0).sum()
    balanced = 1 - balanced_accuracy_score(truth, answers)
    return [error, balanced, *of_the_estimate, ece, surest, surplus / len(truth)]


def usual(data: UserSet, design: str, seed: int, settings: dict) -> list[float]:
    labelling = label(data, design, seed)
    return quality(fit(data, labelling, settings), data, labelling)


def chosen(data: UserSet, _: str, seed: int, settings: dict) -> list[float]:
    labelling = label(data, f"random{BATCH_SIZE}", seed)
    if data.has_many_classes or np.ptp(data.truth[labelling.rows]) == 0:
        labelling = label(data, "equal1", seed)
    model = fit(data, labelling, settings)
    for _batch in range(BATCHES):
        labelling = Labelling.of(data, np.append(labelling.rows, model.suggest(data.X, BATCH_SIZE)))
        model = fit(data, labelling, settings)
    return quality(model, data, labelling)


def named_groups(model: ECBClassifier, data: UserSet) -> list[np.ndarray]:
    """The sampled rows of each group that the report would name."""
    rows, reference = model._reviewed(data.X)[0], Reference.of(model.model_)
    sample = draw_stratified(rows, reference, model.labels_, MAP_ROWS, model._executor(rows), seed=0)
    return [sample.rows[region.members] for region in unreached_regions(sample)]


def absent(data: UserSet, _: str, seed: int, settings: dict) -> list[float]:
    withheld = np.isin(data.truth, withheld_classes(data, seed))
    rows = label(data, "equal5" if data.has_many_classes else "random100", seed).rows
    model = fit(data, Labelling.of(data, rows[~withheld[rows]]), settings)
    novelty, taught = model.novelty(data.X), np.isin(data.truth, model.classes_)
    auroc = roc_auc_score(withheld[withheld | taught], novelty[withheld | taught])
    named = any(withheld[group].mean() > 0.5 for group in named_groups(model, data))
    alarm = bool(named_groups(fit(data, label(data, "equal5", seed), settings), data))
    return [auroc, *(np.mean(novelty[own] > 0.5) for own in (withheld, taught)), named, alarm]


PARTS = {"usual": usual, "chosen": chosen, "absent": absent}


def best_peer(data: UserSet, design: str, seeds: range) -> tuple[float, str]:
    errors = defaultdict(list)
    for seed in seeds:
        rows, scored, _ = label(data, design, seed)
        for name, answers in field_peers.answers(data, hide(data.truth, rows)):
            errors[name].append(100 * np.mean(answers[scored] != data.truth[scored]))
    return min((float(np.mean(own)), name) for name, own in errors.items())


def cases(paths: list[Path], part: str) -> Iterator[tuple[UserSet, str]]:
    for data in map(UserSet.read, paths):
        if part == "usual":
            yield from ((data, design) for design in data.designs)
        elif data.grid is None and (part == "chosen" or withheld_classes(data, 0).size):
            yield data, part


def lines(args: Namespace, paths: list[Path], with_peers: bool) -> Iterator[list]:
    seeds, found = range(args.first_seed, args.first_seed + args.seeds), []
    for data, design in cases(paths, args.part):
        draws = [PARTS[args.part](data, design, seed, dict(args.set)) for seed in seeds]
        peer = best_peer(data, design, seeds) if with_peers else ()
        found.append([*100 * np.mean(draws, axis=0), *peer[:1]])
        yield [f"{data.name}/{design}", *map(_figure, found[-1]), *peer[1:]]
    if found:
        excess = [f"worst excess {max(line[0] - line[-1] for line in found):+.1f}"] if with_peers else []
        yield ["**mean**", *map(_figure, np.nanmean(found, axis=0)), *excess]


def _figure(value: float) -> str:
    return "" if np.isnan(value) else f"{value:.1f}"


def setting(text: str) -> tuple[str, object]:
    name, value = text.split("=", 1)
    return name, yaml.safe_load(value.replace("None", "null"))


def add_flags(flags: ArgumentParser) -> None:
    flags.add_argument("part", choices=PARTS)
    add_data_folder(flags)
    flags.add_argument("--sets", nargs="+", default=[""], help="the starts of their names; a table for each")
    flags.add_argument("--seeds", type=int, default=3, help="draws of the labels")
    flags.add_argument("--first-seed", type=int, default=0)
    flags.add_argument("--set", type=setting, action="append", default=[], metavar="NAME=VALUE")
    flags.add_argument("--no-peers", action="store_true")


def run(args: Namespace) -> None:
    paths = {start: sorted(args.data.glob(f"{start}*.npz")) for start in args.sets}
    if empty := [start for start, own in paths.items() if not own]:
        raise SystemExit(f"{args.data} has no {empty[0]}*.npz")
    with_peers = args.part == "usual" and not args.no_peers
    for start, own in paths.items():
        header = [start or "all", *COLUMNS[args.part], *(["peer", "which"] if with_peers else [])]
        table(header, lines(args, own, with_peers))
