"""The page's run: its record, and the fits and audits that the page runs there."""

import shlex
import threading
from collections.abc import Iterable
from copy import copy
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from ecb_dask.algorithms.spatial.pipeline import group_patches
from ecb_dask.algorithms.stages import Stages
from ecb_dask.blocks import Executor, Rows
from ecb_dask.encoders.store import Embedded
from ecb_dask.errors import InputError
from ecb_dask.inference.answers import Fitted
from ecb_dask.io.data.batches import with_batch
from ecb_dask.io.labels.tables import read_table
from ecb_dask.io.locations import is_url, locate
from ecb_dask.labelling.sheet import AUDIT_HEADER, AuditSheet, LabelSheet
from ecb_dask.models.labels import Labels
from ecb_dask.review.audit import tags, wording
from ecb_dask.review.audit.audits import AUDIT_ROWS, Truth, proven_threshold
from ecb_dask.review.audit.scores import score_table
from ecb_dask.review.verdict import in_plain_words
from ecb_dask.workflow import files
from ecb_dask.workflow.checkpoints import CheckpointFolder
from ecb_dask.workflow.embedding import embed
from ecb_dask.workflow.evaluate import result_of
from ecb_dask.workflow.fit import fit
from ecb_dask.workflow.folder import RunFolder
from ecb_dask.workflow.job import InputFlags, Job, make_job, open_inputs, take_inputs
from ecb_dask.workflow.record import audits, table
from ecb_dask.workflow.record.follow import identify_new_rows
from ecb_dask.workflow.record.identities import identities_at
from ecb_dask.workflow.record.opening import fresh_record, keep_aside, stored_record
from ecb_dask.workflow.record.positions import check_positions
from ecb_dask.workflow.record.record import Record
from ecb_dask.workflow.record.state import Identity
from ecb_dask.workflow.record.untaken import taking_labels
from ecb_dask.workflow.run import Run
from ecb_dask.workflow.suggest import audit_rows
from ecb_dask.workflow.weak import read_hints, with_hints

AUDIT = "audit.csv"
QUICK = {"pool_size": 20_000, "n_estimators": 3}  # the most that a refit in the background takes
SMOOTHED_PIXELS = 2**22  # A larger scene's refits ignore the surroundings, which take three more passes.
MAX_ERROR = 0.05


class AuditVerdict(NamedTuple):
    """An audit's outcome, in words."""

    headline: str
    error: str
    basis: str
    promise: str
    command: str  # that keeps only the surest answers; empty if none can be kept


def run_folder(out: str) -> RunFolder:
    if is_url(out):
        raise InputError(
            f"each label is saved at once, which takes a disk; give a folder as --out, not {out}"
        )
    return RunFolder(locate(out))


class Project:
    """The data, its labels and its run, in a folder that the caller has claimed."""

    def __init__(self, folder: RunFolder, asked: InputFlags, fresh: bool = False) -> None:
        self.folder, self.path, self.lock = folder, Path(folder.url), threading.RLock()
        record = self.record = fresh_record(folder) if fresh else stored_record(folder, asked.data)
        if (method := record.inputs.get("method", "ecb")) != "ecb":
            raise InputError(f"the page fits ECB, but {self.path} is a {method} run; choose a new --out")
        # A later session need not repeat the flags that read the data.
        self.inputs, self.dataset, self._listing = take_inputs(record, asked.over(record))
        if self.has_weak_labels:  # Their classes join the record, and a slip in them is told at once.
            how = self.inputs.weak, self.inputs.classes, self.inputs.encoding
            check_positions(record, self.dataset, read_hints(record, self.dataset, *how)[1].positional)
        identify_new_rows(record, self.dataset, Executor())
        if fresh:
            keep_aside(folder)
        with taking_labels(record, asked.labels, self.dataset):
            table.save(record, start=True)
        self.sheet = LabelSheet(record, self.lock, self.identify)
        self._identities: dict[int, Identity] = {}
        self._embedded: Embedded | None = None
        self._lasting = set(files.names_in(folder.checkpoints))

    def identify(self, rows: Iterable[int], executor: Executor | None = None) -> dict[int, Identity]:
        """Read the rows' ids and checksums. Cards do so ahead, so that saving a label reads nothing."""
        rows = set(rows)
        if unknown := rows - self._identities.keys():
            found = identities_at(unknown, self.dataset, executor or Executor())
            self._check_data()
            self._identities |= found
        return {row: self._identities[row] for row in rows}

    @property
    def has_weak_labels(self) -> bool:
        """Whether weak labels, or the classes' names, were given."""
        return bool(self.inputs.weak or self.inputs.classes)

    @property
    def can_fit(self) -> bool:
        """Weak labels or the classes' names need no label. Without them, it takes labels of two classes."""
        return self.has_weak_labels or len(self.sheet.counts) > 1

    @property
    def is_auditing(self) -> bool:
        """Whether the page has begun an audit of the present labels' result, and has rows of it left."""
        audit = next(reversed(self.record.audits.values()), None)
        if audit is None or audit.file not in (None, AUDIT):
            return False
        return audit.labels_version == self.record.labels_version and 0 < len(audit.answers) < len(audit.tags)

    def features(self, executor: Executor) -> Rows:
        """Return the data's rows, or their embeddings, which are made on first use."""
        if self.dataset.embed and self._embedded is None:
            model, has_texts = self.inputs.embed_model, bool(self.inputs.classes)
            self._embedded = embed(
                self.dataset, self.folder.url, model, Stages(executor), with_texts=has_texts
            )
        return self._embedded.rows if self._embedded else self.dataset.rows

    def quick_fit(self, executor: Executor) -> tuple[Rows, Fitted, Labels] | None:
        """Fit the present labels on the stored structure, without writing a result.

        It returns the rows as the model sees them, the model and the labels. It returns None if there is
        nothing to fit, as when a class's last label has just been erased.
        """
        with self.lock:
            if not self.can_fit:
                return None
            record = self._snapshot()
        inputs, dataset = self.inputs, self.dataset
        labels, hints = read_hints(record, dataset, inputs.weak, inputs.classes, inputs.encoding)
        # In steps, so that one more class seldom needs new clusters.
        n_clusters = inputs.settings.get("n_clusters") or 1 << (2 * labels.n_classes - 1).bit_length()
        estimator = inputs.estimator(**QUICK, n_clusters=n_clusters)
        if dataset.grid is not None and dataset.rows.n_rows > SMOOTHED_PIXELS:
            estimator.set_params(spatial=False)
            labels = group_patches(labels, dataset.grid.shape)[0] if len(labels.rows) else labels
        estimator._caution = lambda _: None  # The page shows them; a warning at each refit would pile up.
        checkpoints = CheckpointFolder(self.folder.checkpoints)
        stages = Stages(executor, checkpoints if dataset.rows.fingerprint else None)
        rows = with_batch(self.features(executor), dataset.columns.get(inputs.batch or ""), executor)
        rows = with_hints(
            rows, labels, hints, self._embedded.encoder if self._embedded else inputs.embed_model, stages
        )
        rows, fitted = estimator._fit_rows(rows, labels, stages, dataset.encoding)
        checkpoints.prune(stages.keys | self._lasting)
        return rows, fitted, labels

    def finish(self, executor: Executor) -> dict[str, Any]:
        """Run `ecb fit` on the present labels, and return its summary."""
        self._check_data()
        summary = fit(self._job(), self.folder, executor, None)
        self._lasting = set(files.names_in(self.folder.checkpoints))
        return summary

    def open_audit(self, n: int | None, executor: Executor) -> AuditSheet:
        """Resume the latest audit if it is of the present result, or else draw a new one.

        Without `n`, a new audit has as many rows as the last.
        """
        run, record = Run(self.folder.url), self.record
        draws = [draw for draw in map(tags.Draw.named, list(record.audits)) if draw.stratified]
        n, population = n or (draws[-1].n if draws else AUDIT_ROWS), result_of(run, executor).population
        seeds = [
            draw.seed
            for draw in draws
            if (draw.n, draw.digest) == (min(n, population.size), population.digest)
        ]
        rows, about = audit_rows(run, n, True, executor, seeds[-1] if seeds else len(draws))
        if not len(rows):
            raise InputError("every row has a label, so there is no answer to audit")
        design = dict(zip(rows.tolist(), about[tags.COLUMN], strict=True))
        identities = self.identify(design, executor)
        ids = [identities[row].id or "" for row in design]
        with self.lock:
            name = audits.note_draw(record, design, ids, None)
            file = self._audit_file(name)
            audits.note_draw(record, design, ids, file)
            sheet = AuditSheet(record, self.lock, name, design, file)
            sheet.update({})
        return sheet

    def verdict(self, sheet: AuditSheet, executor: Executor) -> AuditVerdict:
        with self.lock:
            truth = audits.truth_of(self.record, sheet.name)
        result = result_of(Run(self.folder.url), executor)
        scores = score_table(result, truth, None)
        threshold = proven_threshold(result, truth, MAX_ERROR)
        error = scores["audit"]["error"]
        command = ["ecb", "export", self.folder.url, "--out", "kept.csv", "--max-error", str(MAX_ERROR)]
        return AuditVerdict(
            in_plain_words(error["estimate"], error["low"], error["high"], audited=True).headline,
            wording.with_interval(error, "{:.1%}".format),
            " ".join([wording.basis(scores), *scores["audit"]["notes"]]),
            wording.promise(threshold, scores["audit"]["n_answered"], MAX_ERROR),
            shlex.join(command) if threshold.n_kept else "",
        )

    def _job(self) -> Job:
        record = self._snapshot()
        return make_job(
            record, self.inputs, *open_inputs(record, self.inputs, self.folder.scratch), self._job
        )

    def _snapshot(self) -> Record:
        """Copy the record's labels and classes, so that no key waits while a fit reads them."""
        with self.lock:
            record = copy(self.record)
            record.standing, record.classes = dict(record.standing), dict(record.classes)
            record.keys, record.unsaved = dict(record.keys), []
            record.sources = {
                name: replace(source, labels=dict(source.labels)) for name, source in record.sources.items()
            }
        return record

    def _check_data(self) -> None:
        if self._listing.has_changed(self.folder.url):
            raise InputError(
                f"{self.dataset.path} has changed; start the page again, and the labels will follow"
            )

    def _audit_file(self, name: str) -> str | None:
        """Return the path that the audit is written to, or None if a file of the user's has that name.

        Edits to this audit's file are taken in. An earlier audit's file is renamed with the next free number.
        """
        path, record = self.path / AUDIT, self.record
        if not path.exists():
            return str(path)
        if not path.read_bytes().startswith(AUDIT_HEADER.encode()):
            return None
        lines = read_table(str(path), self.dataset.rows.n_rows, unlabelled=record.markers)
        truth = Truth.of(str(path), lines.keys, lines.values, lines.audit, record.markers)
        if truth.tags is not None and not all(str(tag).startswith(name) for tag in truth.tags):
            numbered = (self.path / f"audit-{n:03}.csv" for n in count(1))
            path.rename(next(name for name in numbered if not name.exists()))
        else:
            audits.note_truth(record, truth, str(path))
        return str(path)
