"""What the page keeps in a run folder, and the fits and audits that it runs there."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ecb_dask.algorithms.stages import Stages
from ecb_dask.blocks import Executor, Rows
from ecb_dask.errors import InputError
from ecb_dask.inference.answers import Fitted
from ecb_dask.io.labels.sources import read_labels
from ecb_dask.io.locations import exists, is_url, locate
from ecb_dask.io.values import as_text
from ecb_dask.labelling.sheet import LabelSheet
from ecb_dask.models.labels import Labels
from ecb_dask.review.audit import tags, wording
from ecb_dask.review.audit.audits import AUDIT_ROWS
from ecb_dask.workflow import files
from ecb_dask.workflow.batches import with_batch
from ecb_dask.workflow.checkpoints import CheckpointFolder
from ecb_dask.workflow.evaluate import Evaluation
from ecb_dask.workflow.fit import fit
from ecb_dask.workflow.folder import SUMMARY, RunFolder
from ecb_dask.workflow.job import InputFlags, open_inputs, open_job
from ecb_dask.workflow.methods import make_estimator
from ecb_dask.workflow.run import Run
from ecb_dask.workflow.suggest import audit_rows

LABELS, AUDIT, INPUTS = "labels.csv", "audit.csv", "labelling.json"
FORMAT_VERSION = 1
READING = ("features", "id", "encoding", "batch")  # the flags that a later sitting need not repeat
QUICK = {"pool_size": 20_000, "n_estimators": 3}  # the most that a refit in the background takes
MAX_ERROR = 0.05


class Verdict(NamedTuple):
    """An audit's outcome, in words."""

    error: str
    basis: str
    promise: str
    command: str


def run_folder(out: str) -> RunFolder:
    if is_url(out):
        raise InputError(
            f"each label is saved at once, which takes a disk; give a folder as --out, not {out}"
        )
    return RunFolder(locate(out))


class Project:
    """The data, its labels and its run, in a folder that the caller has claimed."""

    def __init__(self, folder: RunFolder, asked: InputFlags) -> None:
        self.folder, self.path = folder, Path(folder.url)
        run = Run(folder.url) if exists(folder.current(SUMMARY)) else None
        self.settings: dict[str, Any] = {}
        self.inputs = _filled(asked, self._remembered()) if run is None else self._like_run(asked, run)
        self.dataset = open_inputs(self.inputs)
        self._remember_inputs(check=run is None)
        self.inputs = replace(self.inputs, labels=[*self.inputs.labels, str(self.path / LABELS)])
        self.sheet = self._sheet(LABELS, "group")
        if run is not None:
            self._take_labels(run)
        self._lasting = set(files.names_in(folder.checkpoints))

    def quick_fit(self, executor: Executor) -> tuple[Rows, Fitted, Labels]:
        """On the stored structure, and without writing a result. The rows are as the model sees them."""
        inputs, dataset = self.inputs, self.dataset
        labels, _ = read_labels(inputs.labels, dataset, inputs.unlabelled, executor=executor)
        # In steps, so that one more class seldom needs new clusters.
        n_clusters = self.settings.get("n_clusters") or 1 << (2 * labels.n_classes - 1).bit_length()
        settings = self.settings | QUICK | {"n_clusters": n_clusters}
        estimator = make_estimator("ecb", settings, {"random_state": 0, "missing": dataset.missing})
        estimator._caution = lambda _: None  # The page shows them; a warning at each refit would pile up.
        checkpoints = CheckpointFolder(self.folder.checkpoints)
        stages = Stages(executor, checkpoints if dataset.rows.fingerprint else None)
        rows = estimator._link_batches(with_batch(dataset, inputs.batch, executor), labels, stages)
        fitted = estimator._transduce(rows, labels, stages, dataset.encoding)
        checkpoints.prune(stages.keys | self._lasting)
        return rows, fitted, labels

    def finish(self, executor: Executor) -> dict[str, Any]:
        """`ecb fit` on the saved table."""
        job = open_job(self.inputs, "ecb", self.settings, 0, self.folder.scratch)
        summary = fit(job, self.folder, executor, None)
        self._lasting = set(files.names_in(self.folder.checkpoints))
        return summary

    def open_audit(self, n: int | None, executor: Executor) -> LabelSheet:
        """The audit of the present result. One of an earlier result is kept under another name.

        Without `n` it is as large as the last, which then goes on if it was of this result.
        """
        sheet = self._sheet(AUDIT, tags.COLUMN)
        last_tag = tags.TAG.fullmatch(next(iter(sheet.notes.values()), ""))
        n = n or (int(last_tag[2]) if last_tag else AUDIT_ROWS)
        n_earlier = max(
            (int(path.stem[6:]) for path in self.path.glob("audit-[0-9][0-9][0-9].csv")), default=0
        )
        rows, about = audit_rows(Run(self.folder.url), n, True, executor, n_earlier)
        design = dict(zip(rows.tolist(), about[tags.COLUMN], strict=True))
        if any(sheet.notes.get(row) != design.get(row, "") for row in sheet.labels):
            sheet.path.rename(self.path / f"audit-{n_earlier + 1:03}.csv")
            return self.open_audit(n, executor)
        sheet.notes = design
        sheet.update({})
        return sheet

    def verdict(self, executor: Executor) -> Verdict:
        truth = str(self.path / AUDIT)
        evaluation = Evaluation(Run(self.folder.url), self.dataset, truth, executor)
        scores = evaluation.scores()
        export = ["ecb", "export", self.folder.url, "--out", "kept.csv", "--max-error", str(MAX_ERROR)]
        return Verdict(
            wording.with_interval(scores["audit"]["error"], "{:.1%}".format),
            " ".join([wording.basis(scores), *scores["audit"]["notes"]]),
            wording.promise(evaluation.threshold(MAX_ERROR), scores["audit"]["n_answered"], MAX_ERROR),
            shlex.join([*export, "--truth", truth]),
        )

    def _sheet(self, name: str, note: str) -> LabelSheet:
        return LabelSheet(self.path / name, note, self.dataset.rows.n_rows, self.inputs.unlabelled)

    def _like_run(self, asked: InputFlags, run: Run) -> InputFlags:
        inputs, dataset = run.summary["inputs"], run.dataset()
        if run.summary["method"] != "ecb":
            raise InputError(
                f"the page fits ECB, but {self.path} is a {run.summary['method']} run; choose a new --out"
            )
        if locate(asked.data) != dataset.path:
            raise InputError(f"the run in {self.path} is of {dataset.path}; give that, or choose a new --out")
        self.settings = run.summary["parameters"]
        # A column of labels stays a source, or else it would become a feature.
        names = (spec.removeprefix(f"{dataset.path}/") for spec in inputs["labels"])
        columns = [name for name in names if name in dataset.columns]
        return replace(_filled(asked, inputs), labels=columns, unlabelled=inputs["unlabelled"])

    def _remembered(self) -> dict[str, Any]:
        if not (self.path / LABELS).exists() or not (path := self.path / INPUTS).exists():
            return {}
        inputs = dict(json.loads(path.read_bytes()))
        if inputs["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path} was written by a later version; upgrade ecb-dask")
        return inputs

    def _remember_inputs(self, check: bool) -> None:
        """Labels go by row number, so they must not meet other data."""
        data = {"name": Path(self.dataset.path).name, "n_rows": self.dataset.rows.n_rows}
        last = self._remembered()
        if check and last and not data.items() <= last.items():
            raise InputError(
                f"the labels in {self.path} are for {last['name']}, of {last['n_rows']:,} rows; "
                "give that, or choose a new --out"
            )
        reading = {name: getattr(self.inputs, name) for name in READING}
        files.write(
            str(self.path / INPUTS), json.dumps({"format_version": FORMAT_VERSION} | data | reading).encode()
        )

    def _take_labels(self, run: Run) -> None:
        """Those of a fit from outside the page join the table. Where the two differ, the later stands."""
        sheet, labels = self.sheet, run.model.labels_
        if sheet.path.exists() and run.summary["inputs"]["labels"] == list(self.inputs.labels):
            return
        fitted_at = Path(self.folder.current(SUMMARY)).stat().st_mtime
        is_later = not sheet.path.exists() or fitted_at > sheet.path.stat().st_mtime
        rows: Sequence[int] = labels.rows.tolist()
        given = dict(zip(rows, map(as_text, labels.classes[labels.codes].tolist()), strict=True))
        if labels.groups is not None:
            sheet.notes |= dict(zip(rows, map("fitted {}".format, labels.groups), strict=True))
        sheet.update(given if is_later else given | sheet.labels)


def _filled(asked: InputFlags, earlier: dict[str, Any]) -> InputFlags:
    flags: dict[str, Any] = {name: getattr(asked, name) or earlier.get(name) or None for name in READING}
    return replace(asked, **flags)
