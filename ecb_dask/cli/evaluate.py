"""Print a run's error: from its audit, against other true labels, or else its own estimate."""

import argparse
import json
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ecb_dask.cli import cluster_flags
from ecb_dask.cli.review_flags import add_truth_arguments, check_truth_arguments, open_run, read_truth
from ecb_dask.cli.streams import say
from ecb_dask.errors import InputError

if TYPE_CHECKING:
    from ecb_dask.workflow.evaluate import Evaluation

MOST_MISTAKES = 12


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="RUN", help="the --out of `ecb fit` or `ecb predict`")
    add_truth_arguments(parser, "true labels, in any form of --labels (the run's own audit)")
    parser.add_argument("--json", action="store_true", help="print JSON, with errors as fractions")
    cluster_flags.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from ecb_dask.blocks import Executor
    from ecb_dask.cli.prediction_text import drift_text
    from ecb_dask.cli.text import evaluation_text
    from ecb_dask.workflow.summary import estimates

    check_truth_arguments(args)
    fitted, record = open_run(args.folder, args)
    scores, dataset = estimates(fitted.summary), None
    if args.truth:
        dataset = fitted.dataset()
    elif record.audits:
        with suppress(InputError):  # The record has the audit's labels even if the data is gone.
            dataset = fitted.dataset()
    evaluation = read_truth(args, fitted, record, dataset, Executor())
    if record.audits and not evaluation.has_truth:
        say(_why_no_audit(evaluation))
    if evaluation.has_truth:
        scores = evaluation.scores() | scores
    elif not scores["view_weights"]:
        raise InputError(f"this {fitted.summary['method']} run has no estimate of its error; give --truth")
    elif fitted.has_new_rows:
        drift = {"drift": fitted.summary["drift"]}
        print(json.dumps(scores | drift, indent=2) if args.json else drift_text(fitted.summary))
        return
    text = scores_text if evaluation.has_truth else evaluation_text
    print(json.dumps(scores, indent=2) if args.json else text(scores))


def _why_no_audit(evaluation: "Evaluation") -> str:
    from ecb_dask.review.audit.tags import Draw
    from ecb_dask.workflow.record.audits import file_of

    *_, name = evaluation.record.audits
    file = file_of(evaluation.record, name)
    audit = f"the audit in {file}" if file else "the run's audit"
    if Draw.named(name).digest == evaluation.result.population.digest:
        return f"{audit} has no label yet; fill it in, or give a filled-in copy with --truth"
    return (
        f"{audit} is not used, as a refit has changed the answers since it was drawn; draw a new one"
        + ", or give it with --truth for figures with no guarantee" * bool(file)
    )


def scores_text(scores: dict[str, Any]) -> str:
    """Return what `ecb evaluate` prints of a run that was scored against true labels."""
    from ecb_dask.cli.text import block, count
    from ecb_dask.review.audit import wording

    audit, error = scores["audit"], f"{scores['error']:.2%}"
    lines = [
        ("error", error if scores["n_unanswered"] else wording.with_interval(audit["error"], "{:.2%}".format))
    ]
    if scores["n_unanswered"]:
        lines.append(("no answer", f"{count(scores['n_unanswered'], 'row')}, counted as wrong in that"))
        lines.append(("of the answers", wording.with_interval(audit["error"], "{:.2%} wrong".format)))
    elif audit["n_unanswered"]:
        lines.append(("no answer", f"{count(audit['n_unanswered'], 'row')}, in none of these figures"))
    lines.append(("balanced error", f"{scores['balanced_error']:.2%} (the mean of the classes' errors)"))
    if scores["n_fitted"]:
        lines.append(("left out", f"{count(scores['n_fitted'], 'row')} whose labels were fitted"))
    if scores["estimated_error"] is not None:
        lines.append(
            ("estimated error", f"{scores['estimated_error']:.1%} (the fit's own, made without the truth)")
        )
    parts = [block(f"Scored {count(scores['n_scored'], 'row')}", lines), wording.basis(scores)]
    parts.append(_table("Classes, the worst first", wording.class_columns(scores), len(audit["classes"])))
    if (mistakes := wording.mistake_columns(scores))["rows"]:
        parts.append(_table("Confusions, the largest first", mistakes, MOST_MISTAKES))
    return "\n".join(parts)


def _table(title: str, columns: dict[str, list[str]], most: int) -> str:
    from rich.cells import cell_len, set_cell_size

    from ecb_dask.cli.text import printable

    lines = [tuple(columns), *zip(*columns.values(), strict=True)]
    shown = [list(map(printable, line)) for line in lines[: most + 1]]
    widths = [max(map(cell_len, column)) for column in zip(*shown, strict=True)]
    texts = ["  ".join(map(set_cell_size, line, widths)).rstrip() for line in shown]
    rest = [f"and {len(lines) - len(shown):,} more, which --json gives"] if len(lines) > len(shown) else []
    return "\n  ".join([f"\n{title}", *texts, *rest])
