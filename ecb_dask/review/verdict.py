"""A result's error in words that someone can act on, for the report, the page and the terminal alike."""

from collections.abc import Mapping
from typing import NamedTuple

WIDEST = 0.25  # A wider interval takes in both a good result and one that nobody would use.
# What each view of the data goes by. Its own name means little to a newcomer, and may be a class's too.
VIEWS = {
    "linear": "straight boundaries",
    "kernel": "likeness to the labels",
    "local": "the nearest labels",
    "forest": "decision trees",
    "ranks": "the columns' ranks",
    "smoothed": "averages of neighbours",
    "self-training": "its own surest answers",
    "gaussian": "bell-shaped classes",
    "mixture": "bell-shaped clusters",
    "cluster": "broad clusters",
    "manifold": "links between neighbours",
    "names": "the classes' names",
    "sources": "the weak labels",
    "student": "a model of the weak labels",
    "surroundings": "the pixels around",
    "path": "thin chains of rows",
}


class Verdict(NamedTuple):
    """One sentence on how good a result is, and what to do next."""

    headline: str
    advice: str  # Commands in it stand between backquotes.


def is_too_wide(low: float, high: float) -> bool:
    """Tell whether an interval of the error is too wide to act on."""
    return high - low > WIDEST


def in_plain_words(error: float, low: float, high: float, audited: bool = False) -> Verdict:
    """Put an error and its 90% interval into words. They are an audit's, or else the fit's own estimate."""
    if is_too_wide(low, high):
        remedy = (
            "Fill in every row of the audit, or draw a larger one."
            if audited
            else "Label more rows (`ecb suggest`), or measure the error with `ecb suggest --audit`."
        )
        return Verdict(
            "It is too early to say how many answers are wrong",
            f"The range of {low:.1%} to {high:.1%} is too wide to use. {remedy}",
        )
    if audited:
        return Verdict(
            f"The audit finds {error:.1%} of the answers wrong ({low:.1%} to {high:.1%})",
            f"Use the result if up to {high:.1%} wrong will do. If not, label more rows (`ecb suggest`),"
            " or keep only the surest answers (`ecb export --max-error`).",
        )
    estimate = f"An estimated {error:.1%} of the answers are wrong"
    return Verdict(
        estimate if error >= 0.0005 else f"Under {high:.1%} of the answers are likely to be wrong",
        f"If up to {high:.1%} wrong will do, confirm it with `ecb suggest --audit`. If not, label more rows"
        " (`ecb suggest`).",
    )


def views_in_words(weights: Mapping[str, float]) -> dict[str, float]:
    """Return the weights of the views that have any, by their plain names, the largest first."""
    ranked = sorted(weights.items(), key=lambda view: -view[1])
    return {VIEWS.get(name, name): weight for name, weight in ranked if weight >= 0.005}
