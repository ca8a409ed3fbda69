"""A flat map of cells, texts or a table's rows, to colour, click and lasso."""

import threading
from collections.abc import Mapping
from typing import Any

import numpy as np
from bokeh import events
from bokeh.core.properties import value
from bokeh.models import ColumnDataSource, CustomJS, LassoSelectTool
from bokeh.models.widgets import AutocompleteInput, RadioButtonGroup
from matplotlib.path import Path

from ecb_dask.kernels.arrays import Array
from ecb_dask.kernels.draws import generator, sample_members
from ecb_dask.labelling.maps import lasso
from ecb_dask.labelling.maps.answers import Answers, AnswerTracker, points_of
from ecb_dask.labelling.maps.background import Background, Changes
from ecb_dask.labelling.maps.colouring import (
    GREY,
    OF_THE_MODEL,
    Colouring,
    of_answers,
    of_cells,
    of_numbers,
    shortened,
)
from ecb_dask.labelling.maps.dots import draw_dots, no_shapes
from ecb_dask.labelling.maps.features import Features, named_features
from ecb_dask.labelling.maps.frame import INK, Frame, menu
from ecb_dask.labelling.maps.layout import Layout, file_layout, learnt_layout
from ecb_dask.labelling.maps.scene_layers import no_image
from ecb_dask.labelling.maps.subsets import Sample
from ecb_dask.labelling.session import Session
from ecb_dask.labelling.tab import Tab
from ecb_dask.plot.maps import densest

MAP_ROWS = 30_000  # a model answers so many in about a second, and their dots already cover one another
MAX_MARKS = 1000  # the latest labels
MAX_NAMED = 25  # categories whose names are written on the map
LETTER_WIDTH, LINE_HEIGHT = 0.012, 0.04  # of a name, as shares of the whole map
HINTS = {
    "Move": "Drag to pan, scroll to zoom, click a dot to open it",
    "Lasso": "Draw around some dots to see what they share, and to label them",
}
TOOLS = list(HINTS)
CHOOSE_TOOL = "lasso.active = cb_obj.active === 1; pan.active = !lasso.active"
# A class's colour would be misread on any other scale.
FILL_MARKS = 'marks.fill_alpha = cb_obj.value === "class" ? 1 : 0'


class DataMap:
    """What the tabs share: the sample, where its rows lie, and their genes. No method waits."""

    def __init__(self, session: Session) -> None:
        self.session, dataset = session, session.project.dataset
        self.sample = Sample(sample_members(0, "map", dataset.rows.n_rows, MAP_ROWS)[1])
        # Dots are drawn in a random order, or the file's last class would cover the others.
        self.order = generator(0, "dots").permutation(len(self.sample.rows))
        self.background = jobs = Background(threading.Event())
        self._file_layout = jobs.job("Reading the map", lambda: [file_layout(session, self.sample)])
        self._learnt_layout = jobs.job("Laying out the map", lambda points: learnt_layout(session, points))
        self._points = jobs.job("Reading the rows", lambda: points_of(session, self.sample))
        self._names = jobs.job("Reading the names", lambda: named_features(dataset))
        self._features = jobs.job("Reading the values", Features.read)
        self._file_layout.latest()  # It is read while the browser starts.

    def panel(self, tab: Tab) -> "DataPanel":
        return DataPanel(self, tab)

    def close(self) -> None:
        self.background.closed.set()

    def points(self) -> Array | None:
        return None if self.session.live is None else self._points.exact()

    def layout(self) -> Layout | None:
        if (found := self._file_layout.exact()) is None:
            return None
        if found[0] is not None:
            return found[0]
        return None if (points := self.points()) is None else self._learnt_layout.exact(points)

    def feature_names(self) -> dict[str, int] | None:
        return (found := self._names.exact()) and found[1]

    def features(self) -> Features | None:
        """Return the sample's genes or features once they are read, which may take a pass over the file."""
        if (found := self._names.exact()) is None:
            return None
        are_genes = bool(self.session.project.dataset.cell_matrices)
        return self._features.exact(*found, self.sample, are_genes, self.session.executor)


class DataPanel:
    """One tab's map. It is coloured by a key of `OF_THE_MODEL`, by `column/NAME` or by `feature/NAME`."""

    def __init__(self, shared: DataMap, tab: Tab) -> None:
        self.shared, self.tab, self.changes = shared, tab, Changes()
        self.background = jobs = Background(shared.background.closed)
        self._tracker = AnswerTracker(shared.session, jobs)
        self._column = jobs.job("Reading the column", self._read_column)
        self._feature = jobs.job(
            "Reading the values", lambda features, name: of_numbers(features.values(name))
        )
        self._names = jobs.job("Naming the groups", names_in_place)
        self._marks = jobs.job("Drawing the labels", self._marked)
        self._lassoed = jobs.job("Looking at the lasso", self._describe)
        self._elsewhere: dict[int, Array] = {}  # the places of marked rows that are not in the sample
        self.inside: Array | None = None  # whether each of the sample's rows is in the lasso
        self._is_selected = False
        self._layout: Layout | None = None
        self._edges = (0.0, 1.0, 0.0, 1.0)  # of the view, when it last stood still
        self.answers: Answers | None = None  # the last that coloured the dots
        self._of_answers: Colouring | None = None

        dataset = shared.session.project.dataset
        self.frame = Frame(padding=0.08, lod_threshold=None)
        self.tool = RadioButtonGroup(labels=TOOLS, active=0)
        columns = [name for name in dataset.column_names if name not in (dataset.id, dataset.embed)]
        self.options = [
            *OF_THE_MODEL.items(),
            *((f"column/{name}", shortened(name)) for name in columns),
        ]
        self.shown = menu(self.options, "class", 130)
        self.search = AutocompleteInput(
            placeholder="Colour by a gene" if dataset.cell_matrices else "Colour by a feature",
            case_sensitive=False,
            restrict=False,
            min_characters=1,
            max_completions=12,
            width=140,
            visible=False,
        )
        self.search.on_change("value", self._on_search)
        self._add_layers()
        self.layout = self.frame.layout([self.tool, self.shown, self.search])

    def refresh(self) -> None:
        """Ask for what is to be shown, and draw what is ready."""
        shared, session, legend, notes = self.shared, self.shared.session, "", []
        if self.changes.is_new("names", names := shared.feature_names()) and names:
            self.search.update(completions=sorted(names), visible=True)
        if self.changes.is_new("layout", layout := shared.layout()) and layout is not None:
            (left, bottom), (right, top) = (
                np.nanmin(layout.places, axis=0) - 1e-6,
                np.nanmax(layout.places, axis=0) + 1e-6,
            )
            self.extent.data = {"x": [left, right], "y": [bottom, top]}
            self._layout, self._edges = layout, (left, right, bottom, top)
        if layout is not None:
            answers = self._tracker.answers(shared.sample, shared.sample)
            colouring = self._colouring(answers)
            self._draw_dots(layout, colouring)
            card = None if self.tab.selection else self.tab.card
            marks = self._marks.latest(layout, session.labels, session.colours, card and card.row)
            if self.changes.is_new("marks", marks) and marks is not None:
                self.labels.data, self.card.data = marks
            self._follow_lasso(answers, colouring)
            legend, notes = colouring.legend if colouring else "", self._notes(layout)
        waiting = [] if layout else ["The map is being laid out. You can label meanwhile."]
        self.frame.say(legend, notes or waiting, shared.background, self.background)

    def click(self, x: float, y: float) -> None:
        """Open the row of the nearest dot. A label's mark lies on top, and goes first."""
        if self._layout is None:
            return
        marks = np.column_stack([self.labels.data["x"], self.labels.data["y"]])
        radius = self.frame.tap_radius()
        for rows, places, reach in (
            (self.labels.data["row"], marks, radius / 2),
            (self.shared.sample.rows, self._layout.places, radius),
        ):
            distances = np.hypot(*(places - [x, y]).T)
            if (distances <= reach).any():
                return self.tab.open_row(int(rows[int(np.nanargmin(distances))]))

    def catch(self, outline: Array) -> None:
        """Select the dots within a lasso's outline. They are shown once they have been described."""
        if self._layout is None or len(outline) < 3:
            return
        inside = Path(outline).contains_points(self._layout.places)
        if not inside.any():
            return self.tab.say("There is no dot in that lasso.")
        if self.tab.selection:  # Or a key could label the last lasso while this one shows.
            self.tab.act("back")
        self.inside, self._is_selected = inside, False

    def _add_layers(self) -> None:
        plot, self.extent = self.frame.plot, ColumnDataSource({"x": [], "y": []}, name="extent")
        self.dots, self.image = (
            ColumnDataSource(no_shapes(), name="shapes"),
            ColumnDataSource(no_image(), name="dots"),
        )
        self.labels = ColumnDataSource({"x": [], "y": [], "colour": [], "row": []})
        self.card, self.names = ColumnDataSource({"x": [], "y": []}), ColumnDataSource(_no_names())
        self.frame.fit_to(plot.scatter(source=self.extent, color=None))
        plot.image_rgba(source=self.image)
        plot.scatter(source=self.dots, size="size", fill_color="colour", line_color=None)
        marks = plot.scatter(
            source=self.labels, marker="diamond", size=12, fill_color="colour", line_color=INK
        )
        self.shown.js_on_change("value", CustomJS(args={"marks": marks.glyph}, code=FILL_MARKS))
        plot.text(
            source=self.names,
            anchor="center",
            text_font=value("system-ui"),
            text_font_size="11px",
            text_color=INK,
            background_fill_color="white",
            background_fill_alpha=0.75,
            padding=2,
            border_radius=3,
        )
        for colour, line_width in (("white", 6), (INK, 2.5)):
            plot.scatter(source=self.card, size=20, fill_color=None, line_color=colour, line_width=line_width)
        plot.add_tools(tool := LassoSelectTool(renderers=[], continuous=False))
        self.tool.js_on_change(
            "active", CustomJS(args={"pan": self.frame.pan, "lasso": tool}, code=CHOOSE_TOOL)
        )
        plot.on_event(events.SelectionGeometry, self._on_lasso)
        plot.on_event(events.Tap, lambda event: self.click(event.x, event.y))

    def _on_search(self, name: str, old: str, text: str) -> None:
        names, text = self.shared.feature_names() or {}, text.strip()
        found = text if text in names else {name.lower(): name for name in names}.get(text.lower())
        if found is not None:
            option = f"feature/{found}", shortened(found)
            self.shown.update(options=[*self.options, option], value=option[0])
        elif text:
            self.tab.say(f"The data has no {self.search.placeholder.split()[-1]} called “{text}”.")
        self.search.value = ""

    def _on_lasso(self, event: Any) -> None:
        if event.final:
            self.catch(np.column_stack([event.geometry["x"], event.geometry["y"]]))

    def _follow_lasso(self, answers: Answers | None, colouring: Colouring | None) -> None:
        if self._is_selected and self.tab.selection is None:
            self.inside, self._is_selected = None, False
        if self.inside is None or self._is_selected or (points := self.shared.points()) is None:
            return
        features = self.shared.features() if self.shared.feature_names() else None
        if features is None and self.shared.background.doing:
            return
        if self.changes.is_new("lasso", self.inside):  # Later guesses must not start the work again.
            self._question = self.inside, points, features, answers, self.shown.value, colouring
        if (found := self._lassoed.exact(*self._question)) is not None:
            self._is_selected = True
            self.tab.select(*found)

    def _describe(
        self,
        inside: Array,
        points: Array,
        features: Features | None,
        answers: Answers | None,
        shown: str,
        colouring: Colouring | None,
    ) -> lasso.Lassoed:
        session, colourings = self.shared.session, {}
        if answers is not None:
            colourings["The model's guesses"] = of_answers(answers, "class", {})
        if colouring is not None and shown.startswith("column/"):
            colourings[f"The column {shown.partition('/')[2]}"] = colouring
        rows = self.shared.sample.rows
        return lasso.describe(rows, inside, points, features, colourings, session.labels, session.groups)

    def _colouring(self, answers: Answers | None) -> Colouring | None:
        """Return the chosen colouring, or None while it is being read, so that the dots are grey."""
        kind, _, name = self.shown.value.partition("/")
        colours = self.shared.session.colours
        if kind == "column":
            colouring = self._column.exact(name)
        elif kind == "feature":
            colouring = self._feature.exact(features, name) if (features := self.shared.features()) else None
        else:
            if self.changes.is_new("answers", (answers, kind, colours)):
                self.answers = answers
                self._of_answers = None if answers is None else of_answers(answers, kind, colours)
            colouring = self._of_answers
        return colouring

    def _draw_dots(self, layout: Layout, colouring: Colouring | None) -> None:
        if not self.changes.is_new("view", edges := self.frame.edges()) and edges is not None:
            self._edges = edges
        if self.changes.is_new("dots", drawn := (colouring, self.inside, self._edges, self.frame.width)):
            self.dots.data, self.image.data = draw_dots(layout.places, self.shared.order, *drawn)
        names = self._names.latest(layout.places, colouring)
        if self.changes.is_new("names in place", names) and names is not None:
            self.names.data = names

    def _read_column(self, name: str) -> Colouring:
        session = self.shared.session
        return of_cells(session.project.dataset.columns[name].take(self.shared.sample.rows, session.executor))

    def _marked(
        self, layout: Layout, labels: Mapping[int, str], colours: Mapping[str, str], asked: int | None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Place the marks of the labels, and that of the row that is being asked about."""
        labelled, sample = list(labels)[-MAX_MARKS:], self.shared.sample.rows
        rows = np.array(labelled if asked is None else [*labelled, asked], np.int64)
        index = np.searchsorted(sample, rows).clip(max=len(sample) - 1)
        places, is_elsewhere = layout.places[index], sample[index] != rows
        if unknown := sorted(set(rows[is_elsewhere].tolist()) - self._elsewhere.keys()):
            self._elsewhere |= zip(unknown, layout.locate(np.array(unknown)), strict=True)
        places[is_elsewhere] = np.reshape([self._elsewhere[row] for row in rows[is_elsewhere]], (-1, 2))
        marks, card = ({"x": part[:, 0], "y": part[:, 1]} for part in np.split(places, [len(labelled)]))
        fills = [colours.get(labels[row], GREY) for row in labelled]
        return marks | {"colour": fills, "row": labelled}, card

    def _notes(self, layout: Layout) -> list[str]:
        n_shown, dataset = len(layout.places), self.shared.session.project.dataset
        some = f"a random {n_shown:,} of " if n_shown < dataset.rows.n_rows else "all "
        what = (
            f"{layout.name} of {some}{dataset.rows.n_rows:,} {'cells' if dataset.cell_matrices else 'rows'}"
        )
        features = self.shared.features() if self.shown.value.startswith("feature/") else None
        unit = "Values are log(1 + count per 10,000)" if features and features.are_counts else ""
        return [what, unit, "◆ has a label", HINTS[TOOLS[self.tool.active or 0]]]


def names_in_place(places: Array, colouring: Colouring | None) -> dict[str, Any]:
    """Put each category's name where it is densest. The largest go first, and none covers another."""
    names, taken = _no_names(), list[tuple[float, float, float]]()
    if colouring is None or not len(colouring.names):
        return names
    codes = np.where(np.isnan(places[:, 0]), -1, colouring.codes)
    sizes, side = np.bincount(codes[codes >= 0], minlength=1), np.nanmax(places) - np.nanmin(places)
    left, right = np.nanmin(places[:, 0]), np.nanmax(places[:, 0])
    for code in np.argsort(-sizes, kind="stable")[: min(MAX_NAMED, np.count_nonzero(sizes))]:
        x, y = densest(places[codes == code][:: -(-sizes[code] // 100)])
        text = shortened(colouring.names[code])
        half = side * LETTER_WIDTH * len(text) / 2
        x = np.clip(x, left + half, right - half) if 2 * half < right - left else x  # not off the edge
        if all(abs(x - a) > half + width or abs(y - b) > side * LINE_HEIGHT for a, b, width in taken):
            taken.append((x, y, half))
            for column, cell in zip(names.values(), (x, y, text), strict=True):
                column.append(cell)
    return names


def _no_names() -> dict[str, Any]:
    return {"x": [], "y": [], "text": []}
