"""What a table's columns are, once they have become features."""

from typing import Literal, NamedTuple


class Span(NamedTuple):
    """The consecutive features that one column gives: a number, a category's indicators, or a vector."""

    kind: Literal["number", "indicator", "vector"]
    width: int
