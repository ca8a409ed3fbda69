"""What the subcommands print when they finish."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from rich.filesize import decimal

if TYPE_CHECKING:
    from ecb_dask.workflow.job import Job
    from ecb_dask.workflow.sizing import Needs

MOST_CLASSES = MOST_BATCHES = MOST_SOURCES = 6
MOST_VIEWS = 3
NO_TRUTH = "only trusted labels or an audit can measure it; see `ecb suggest`"

Line = tuple[str, str]


def summary_text(summary: dict[str, Any], out: str, kept_flags: Sequence[str] = ()) -> str:
    """Return what `ecb fit` prints. `kept_flags` are those that it took from the last fit."""
    inputs, stages = summary["inputs"], summary["stages"]
    lines = _estimates(summary)
    if summary["n_estimators"]:
        lines.append(("refined", f"in {count(summary['n_estimators'], 'round')} of boosting"))
    if (summary.get("n_linked") or inputs["n_rows"]) < inputs["n_rows"] - summary["n_unanswered"]:
        linked = f"the graph links {summary['n_linked']:,} of the rows ({summary['pool_limit']})"
        lines.append(("neighbours", linked))
    lines += _answers(summary)
    lines += _sources(summary.get("sources", []))
    lines += _batches(summary["classes"], summary.get("batches", []))
    if inputs["n_corrected"]:
        lines.append(
            ("corrected", f"{count(inputs['n_corrected'], 'label')} changed by later tables or on the page")
        )
    for source, n in summary["record"]["kept"].items():
        lines.append(("kept", f"{count(n, 'label')} from {source} (--fresh starts without them)"))
    if kept_flags:
        lines.append(("as before", f"{', '.join(kept_flags)} (kept from the last fit)"))
    if reused := [name for name, stage in stages.items() if stage["reused"]]:
        lines.append(("reused", f"{', '.join(reused)} (stages kept from an earlier fit)"))
    lines.append(("result", f"{out.rstrip('/')}/predictions.zarr"))
    given = {
        f"{inputs['n_labels']:,} labels": inputs["n_labels"],
        count(len(summary["sources"]), "weak source"): summary["sources"],
        "the classes' names": inputs.get("classes"),
    }
    basis = " and ".join(text for text, present in given.items() if present)
    return block(
        f"Labelled {sum(summary['class_counts']):,} rows from {basis} in {summary['seconds']:.1f} s", lines
    )


def evaluation_text(scores: dict[str, Any]) -> str:
    return block("The fit's own estimate, from hiding each label in turn", _estimates(scores))


def needs_text(job: "Job", needs: "Needs") -> str:
    """Return what `--dry-run` prints."""

    def size(n_bytes: float) -> str:
        return decimal(int(n_bytes))

    rows, labels = job.dataset.rows, job.labels
    lines = [
        (
            "data",
            f"{count(rows.n_rows, 'row')} of {count(rows.n_features, 'feature')}{', sparse' * rows.sparse}",
        ),
        ("labels", f"{len(labels.rows):,} in {labels.n_classes} classes"),
        (
            "blocks",
            f"{needs.n_blocks:,} of up to {count(needs.block_rows, 'row')}; more cores than that stay idle",
        ),
        ("passes", f"at most {needs.passes} over the data"),
        ("worker memory", f"{size(needs.worker_bytes)} for each one-thread worker"),
        ("driver memory", size(needs.driver_bytes)),
    ]
    if needs.pool_rows:
        lines.append(
            ("pool", f"up to {needs.pool_rows:,} rows, {size(needs.pool_bytes)} over all workers, or spilled")
        )
    disk = f"{size(needs.prediction_bytes)} of predictions, {size(needs.checkpoint_bytes)} of checkpoints"
    lines.append(("disk", f"{disk}; twice that during a refit"))
    return block(f"What this {job.inputs.method} fit needs, roughly (nothing was written)", lines)


def block(title: str, lines: Sequence[Line]) -> str:
    """Return a title above lines of names and texts, with the texts aligned."""
    width = max(len(name) for name, _ in lines)
    return "\n".join([title, *(f"  {printable(name):<{width}}  {printable(text)}" for name, text in lines)])


def count(n: int, thing: str) -> str:
    return f"{n:,} {thing}{'' if n == 1 else 's'}"


def _estimates(summary: dict[str, Any]) -> list[Line]:
    from ecb_dask.review.held_out import NO_ESTIMATE
    from ecb_dask.review.verdict import is_too_wide, views_in_words

    lines = []
    if summary["estimated_error"] is not None:
        low, high = summary["error_interval"]
        lines.append(
            ("estimated error", f"{summary['estimated_error']:.1%} (90% interval {low:.1%} to {high:.1%})")
        )
        if is_too_wide(low, high):
            lines.append(("", "that is too wide to use; label more rows, or draw an audit (`ecb suggest`)"))
    elif summary["view_weights"]:
        lines.append(
            (
                "estimated error",
                f"unknown: {NO_ESTIMATE if sum(summary.get('label_counts', [1])) else NO_TRUTH}",
            )
        )
    if summary["supervised_error"] is not None:
        lines.append(
            (
                "labels alone",
                f"{summary['supervised_error']:.1%} (the same, if only the labelled rows are learnt)",
            )
        )
    if views := views_in_words(summary["view_weights"] or {}):
        lines.append(("rests on", _shares(views.items(), MOST_VIEWS)))
    return lines


def _answers(summary: dict[str, Any]) -> list[Line]:
    counts, inputs = summary["class_counts"], summary["inputs"]
    shares = (n / max(sum(counts), 1) for n in counts)
    lines = [("classes", _shares(zip(summary["classes"], shares, strict=True), MOST_CLASSES))]
    if novel := summary["n_novel"]:
        is_labelled = inputs["n_labels"] or "fit" in summary
        known = "any labelled row" if is_labelled else "the surest rows of any class"
        lines.append(("novel", f"{count(novel, 'row')} unlike {known}, whose answers are guesses"))
    if unanswered := summary["n_unanswered"]:
        cause = "an empty text or a damaged picture" if "embed" in inputs else "missing cells or only zeros"
        lines.append(("no answer", f"{count(unanswered, 'row')} with {cause}"))
    return lines


def _sources(sources: list[dict[str, Any]]) -> list[Line]:
    """Describe the weak sources, those that label most rows first."""
    lines = []
    for source in sorted(sources, key=lambda source: -source["coverage"])[:MOST_SOURCES]:
        accuracy = source["estimated_accuracy"]
        quality = "accuracy unknown" if accuracy is None else f"about {accuracy:.0%} right"
        lines.append(("source", f"{source['source']}: on {source['coverage']:.0%} of the rows, {quality}"))
    return lines + [("source", f"{len(sources) - len(lines)} more in summary.json")] * (
        len(sources) > len(lines)
    )


def _batches(classes: Sequence[Any], batches: list[dict[str, Any]]) -> list[Line]:
    """Describe the batches, the least confident first."""
    lines = []
    for batch in sorted(batches, key=lambda batch: batch["mean_confidence"])[:MOST_BATCHES]:
        shares = _shares(zip(classes, batch["class_shares"], strict=True), 3)
        lines.append(
            ("batch", f"{batch['name'] or '(none)'}: confidence {batch['mean_confidence']:.0%}; {shares}")
        )
    return lines + [("batch", f"{len(batches) - len(lines)} more in summary.json")] * (
        len(batches) > len(lines)
    )


def _shares(pairs: Iterable[tuple[Any, float]], most: int) -> str:
    ranked = sorted(pairs, key=lambda pair: -pair[1])
    shown = ", ".join(
        f"{name}: {'<1%' if 0 < share < 0.005 else f'{share:.0%}'}" for name, share in ranked[:most]
    )
    return shown + (f", and {len(ranked) - most} more" if len(ranked) > most else "")


def printable(text: str) -> str:
    """Escape control characters, so that a class's name cannot reach the terminal as a control sequence."""
    return text if text.isprintable() else repr(text)[1:-1]
