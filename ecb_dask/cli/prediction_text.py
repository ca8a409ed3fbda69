"""What `ecb predict` prints: the answers, and how the rows differ from the fitted ones."""

from typing import Any

from ecb_dask.cli.text import MOST_CLASSES, Line, _answers, _batches, block, count


def prediction_text(summary: dict[str, Any], out: str) -> str:
    """Return what `ecb predict` prints."""
    classes, counts = summary["classes"], summary["class_counts"]
    lines = [
        *_estimate(summary),
        *_answers(summary),
        *_batches(classes, summary.get("batches", [])),
        *_drift(summary["drift"]),
        ("result", out),
    ]
    return block(f"Labelled {count(sum(counts), 'row')}", lines)


def drift_text(summary: dict[str, Any]) -> str:
    """Return what `ecb evaluate` prints of new rows that have no true labels."""
    lines = _estimate(summary) or [("estimated error", "unknown, as the fit has no estimate; draw an audit")]
    return block("From the answers' confidence, without labels", lines + _drift(summary["drift"]))


def _estimate(summary: dict[str, Any]) -> list[Line]:
    if summary["estimated_error"] is None:
        return []
    if summary["error_interval"] is None:
        how_sure = "it may be far more, as these rows differ, and only an audit can tell"
    else:
        how_sure = "90% interval {:.1%} to {:.1%}".format(*summary["error_interval"])
    fitted = f"{summary['fit']['estimated_error']:.1%} on the fitted rows"
    return [("estimated error", f"{summary['estimated_error']:.1%} ({how_sure}); {fitted}")]


def _drift(drift: dict[str, Any]) -> list[Line]:
    verdict = "the rows differ from the fitted ones beyond chance" if drift["differs"] else "none was found"
    lines = [("drift", verdict)] if drift["differs"] or not any(drift.values()) else []
    if drift["columns"]:
        moves = ", ".join(f"{column['name']}: {column['move']:+.1f}" for column in drift["columns"])
        lines.append(("moved columns", f"{moves} (standard deviations)"))
    if shown := drift["classes"][:MOST_CLASSES]:
        moves = ", ".join(
            f"{class_['name']}: {class_['fitted']:.0%} to {class_['now']:.0%}" for class_ in shown
        )
        lines.append(("moved classes", moves))
    for group in drift["groups"]:
        size = count(group["n_rows"], "row")
        lines.append(("new group", f"about {size} like {group['typical']}, now taken for {group['answer']}"))
    return lines
