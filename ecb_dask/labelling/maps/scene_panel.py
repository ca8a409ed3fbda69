"""A scene to pan and zoom, with the present map over it, and a brush, a polygon and an eraser."""

import threading
from functools import partial
from typing import Any

import numpy as np
from bokeh import events
from bokeh.models import ColumnDataSource, CustomJS, FreehandDrawTool
from bokeh.models.widgets import RadioButtonGroup, Slider

from ecb_dask.kernels.arrays import Array
from ecb_dask.labelling.maps import strokes
from ecb_dask.labelling.maps.answers import Answers, AnswerTracker
from ecb_dask.labelling.maps.background import Background, Changes
from ecb_dask.labelling.maps.bands import band_names, caption, shown_bands
from ecb_dask.labelling.maps.colouring import OF_THE_MODEL, of_answers
from ecb_dask.labelling.maps.frame import INK, Frame, menu
from ecb_dask.labelling.maps.scene_layers import centres, composite, image, marks, no_image
from ecb_dask.labelling.maps.subsets import View, Window
from ecb_dask.labelling.session import Session
from ecb_dask.labelling.tab import Tab

SHOWN_PIXELS = 2**20  # about as many as a screen has room for
GUESSED_PIXELS = 100_000  # as many as a model answers in a few seconds
OPACITY = 0.4
HINTS = {
    "Move": "Drag to pan, scroll to zoom, click to open a pixel",
    "Brush": "Choose a class, and drag to paint",
    "Polygon": "Choose a class, click the corners, and end on the first or with a double click",
    "Eraser": "Click a stroke to erase all of it, or drag over a part",
}
TOOLS = list(HINTS)
CHOOSE_TOOL = """const draws = ["Brush", "Eraser"].includes(cb_obj.labels[cb_obj.active])
brush.active = draws
pan.active = !draws"""
# The line under the pointer is as wide as the stroke will be, and stays until the labels take its place.
BEGIN_STROKE = """clearTimeout(line.timer)
const scale = plot.inner_width / (plot.x_range.end - plot.x_range.start)
if (brush.active) line.setv({line_width: Math.max(size.value * scale, 2), line_alpha: 0.7}, {sync: false})"""
END_STROKE = "line.timer = setTimeout(() => line.setv({line_alpha: 0}, {sync: false}), 300)"
FADE = "map.global_alpha = cb_obj.value; labels.global_alpha = Math.min(cb_obj.value + least, 1)"
LEAST_LABEL_OPACITY = 0.45


class Scene:
    """What the tabs share: the whole scene in its usual bands, which is read once."""

    def __init__(self, session: Session) -> None:
        rows, grid = session.project.dataset.rows, session.project.dataset.grid
        assert grid is not None
        self.session, self.grid, self.is_south_up = session, grid.shape, grid.is_south_up
        self.names = band_names(rows)
        self.bands = tuple(shown_bands(self.names)[0])
        self.whole, self.composite = (
            Window.whole(self.grid, SHOWN_PIXELS),
            partial(composite, rows, session.executor),
        )
        self.background = Background(threading.Event())
        self.overview = self.background.job("Reading the scene", self.composite)
        self.overview.latest(self.whole, self.bands)  # It is read while the browser starts.

    def panel(self, tab: Tab) -> "ScenePanel":
        return ScenePanel(self, tab)

    def close(self) -> None:
        self.background.closed.set()


class ScenePanel:
    """One tab's picture. The overview lies under everything, so a pan never uncovers a blank."""

    def __init__(self, scene: Scene, tab: Tab) -> None:
        self.scene, self.tab, self.changes = scene, tab, Changes()
        self.background = jobs = Background(scene.background.closed)
        self._overview = jobs.job("Reading the scene", scene.composite)
        self._detail = jobs.job("Reading the scene", scene.composite)
        self._marks = jobs.job("Drawing the labels", marks)
        self._tracker = AnswerTracker(scene.session, jobs)
        self.answers: Answers | None = None  # those that are drawn
        self._legend = ""
        self.fine, self.coarse = scene.whole, Window.whole(scene.grid, GUESSED_PIXELS)
        self.corners: list[tuple[float, float]] = []  # of the polygon under way, as (line, column)

        self.frame = Frame(
            padding=0, y_down=not scene.is_south_up, background_fill_color="#f1f5f9", lod_threshold=None
        )
        self.tool = RadioButtonGroup(labels=TOOLS, active=0)
        self.size = Slider(title="Width", start=1, end=51, step=1, value=5, width=90, name="brush width")
        self.shown = menu(OF_THE_MODEL.items(), "class", 95)
        self.opacity = Slider(
            title="Opacity", start=0, end=1, step=0.05, value=OPACITY, format="0%", width=90
        )
        self.bands = [
            menu(
                ((str(i), f"{colour}: {name}") for i, name in enumerate(scene.names)),
                str(band),
                100,
            )
            for colour, band in zip("RGB", scene.bands, strict=True)
        ]
        self._add_layers()
        self._add_tools()
        self.layout = self.frame.layout([self.tool, self.size], [self.shown, self.opacity, *self.bands])

    @property
    def tool_name(self) -> str:
        return TOOLS[self.tool.active or 0]

    def refresh(self) -> None:
        """Ask for what is in view, and draw what is ready."""
        session, card, bands = (
            self.scene.session,
            self.tab.card,
            tuple(int(band.value) for band in self.bands),
        )
        if not self.tab.painting:
            self.tool.active = 0
        self._follow_view()
        self._draw_scene(bands)
        found = self._marks.latest(self.fine, session.labels, session.colours)
        if self.changes.is_new("marks", found) and found is not None:
            self.sources["labels"].data, self.sources["dots"].data = found
        if self.changes.is_new("card", card and card.row):
            self.sources["card"].data = centres(np.array([card.row] if card else []), self.scene.grid[1])
        answers = self._tracker.answers(self.fine, self.coarse)
        if self.changes.is_new("map", (answers, self.shown.value, session.colours)):
            self.sources["map"].data, self._legend = _coloured(answers, self.shown.value, session.colours)
            self.answers = answers
        notes = [caption(self.scene.names, bands), _kind_of_map(answers), HINTS[self.tool_name]]
        self.frame.say(self._legend, notes, self.scene.background, self.background)

    def _follow_view(self) -> None:
        """Choose the windows to load, once the view has stopped moving."""
        edges = self.frame.edges()
        if not self.changes.is_new("view", edges) and edges is not None:
            view = View(*edges[2:], *edges[:2])
            self.fine = self.fine.following(view, SHOWN_PIXELS)
            self.coarse = self.coarse.following(view, GUESSED_PIXELS)

    def _draw_scene(self, bands: tuple[int, ...]) -> None:
        scene = self.scene
        overview = (scene.overview if bands == scene.bands else self._overview).exact(scene.whole, bands)
        if overview is None:
            return
        if self.changes.is_new("overview", overview):
            self.sources["overview"].data, self.sources["detail"].data = overview.image, no_image()
        is_closer = self.fine.step < scene.whole.step
        detail = self._detail.exact(self.fine, bands, overview.limits) if is_closer else None
        if self.changes.is_new("detail", detail) and detail is not None:
            self.sources["detail"].data = detail.image

    def _add_layers(self) -> None:
        plot, (height, width) = self.frame.plot, self.scene.grid
        self.frame.fit_to(plot.quad(left=[0], right=[width], top=[height], bottom=[0], color=None))
        self.sources, glyphs = dict[str, Any](), {}
        opacities = {"overview": 1, "detail": 1, "map": OPACITY, "labels": OPACITY + LEAST_LABEL_OPACITY}
        for name, alpha in opacities.items():
            source = self.sources[name] = ColumnDataSource(no_image(), name=f"{name} layer")
            glyphs[name] = plot.image_rgba(source=source, global_alpha=alpha).glyph
        self.opacity.js_on_change("value", CustomJS(args=glyphs | {"least": LEAST_LABEL_OPACITY}, code=FADE))
        dots, card, polygon = (ColumnDataSource({"x": [], "y": []}) for _ in range(3))
        dots.data["colour"] = []
        self.sources |= {"dots": dots, "card": card, "polygon": polygon}
        plot.scatter(source=dots, size=8, fill_color="colour", line_color="white", line_width=1.5)
        for colour, line_width in ((INK, 5), ("white", 2)):
            plot.scatter(source=card, size=20, fill_color=None, line_color=colour, line_width=line_width)
        plot.patch(source=polygon, color="white", fill_alpha=0.3, line_width=2)
        plot.scatter(source=polygon, size=8, fill_color="white", line_color=INK)

    def _add_tools(self) -> None:
        plot, self.stroke = self.frame.plot, ColumnDataSource({"xs": [], "ys": []})
        line = plot.multi_line(source=self.stroke, color="white", line_cap="round", line_join="round")
        line.nonselection_glyph = None
        plot.add_tools(brush := FreehandDrawTool(renderers=[line], num_objects=1))
        plot.toolbar.active_multi = None
        named = {"plot": plot, "pan": self.frame.pan, "brush": brush, "line": line.glyph, "size": self.size}
        self.tool.js_on_change("active", CustomJS(args=named, code=CHOOSE_TOOL))
        plot.js_on_event(events.PanStart, CustomJS(args=named, code=BEGIN_STROKE))
        plot.js_on_event(events.PanEnd, CustomJS(args=named, code=END_STROKE))
        self.tool.on_change("active", self._on_tool)
        self.stroke.on_change("data", self._on_stroke)
        plot.on_event(events.Tap, lambda event: self.click(event.y, event.x))
        plot.on_event(events.DoubleTap, lambda event: self.click(event.y, event.x, is_double=True))

    def click(self, line: float, column: float, is_double: bool = False) -> None:
        tool, (height, width) = self.tool_name, self.scene.grid
        if tool == "Polygon":
            self._add_corner((line, column), is_double)
        elif is_double or not (0 <= line < height and 0 <= column < width):
            return
        elif tool == "Move":
            self.tab.open_row(int(line) * width + int(column))
        elif tool == "Brush":
            self.drag(np.array([[line, column]]))
        else:
            self._erase_stroke_at(line, column)

    def drag(self, path: Array) -> None:
        """Paint or erase along `path`, which lists the pointer's places as (line, column)."""
        tool, grid = self.tool_name, self.scene.grid
        if tool == "Brush":
            self._paint(*strokes.brushed(path, self.size.value, grid))
        elif tool == "Eraser":
            self._erase(strokes.under_eraser(self._labelled(), path, self.size.value, grid).tolist())

    def _on_tool(self, name: str, old: int, new: int) -> None:
        self.tab.painting = TOOLS[new] != "Move"
        self._set_corners([])

    def _on_stroke(self, name: str, old: Any, new: Any) -> None:
        if len(new["xs"]):
            self.drag(np.column_stack([new["ys"][-1], new["xs"][-1]]))

    def _add_corner(self, place: tuple[float, float], is_double: bool) -> None:
        """Add a corner, or close the polygon on its first corner or with a double click on its last.

        Bokeh takes any two quick clicks for a double one, wherever they are.
        """
        is_on = [np.hypot(*np.subtract(place, corner)) <= self.frame.tap_radius() for corner in self.corners]
        if len(is_on) >= 3 and (is_on[0] or (is_double and is_on[-1])):
            if self.tab.brush is None:
                return self.tab.say("Choose a class, and then click the first corner again.")
            self._paint(*strokes.enclosed(np.array(self.corners), self.scene.grid))
            self._set_corners([])
        elif is_on or not is_double:
            self._set_corners([*self.corners, place])

    def _set_corners(self, corners: list[tuple[float, float]]) -> None:
        self.corners = corners
        self.sources["polygon"].data = {"x": [x for _, x in corners], "y": [y for y, _ in corners]}

    def _paint(self, rows: Array, step: int) -> None:
        if not len(rows):
            return self.tab.say("Nothing was labelled: that covers the centre of no pixel of the scene.")
        thinned = f"It is so large that only one pixel in {step**2} is labelled." if step > 1 else ""
        self.tab.paint(rows.tolist(), thinned)

    def _erase_stroke_at(self, line: float, column: float) -> None:
        grid, groups, place = self.scene.grid, self.scene.session.groups, np.array([[line, column]])
        near = strokes.under_eraser(self._labelled(), place, 2 * self.frame.tap_radius(), grid)
        distances = np.hypot(*(np.column_stack(np.divmod(near, grid[1])) + 0.5 - place).T)
        rows = near[np.argsort(distances)[:1]].tolist()
        if rows and (group := groups.get(rows[0])) is not None:
            rows = [row for row in groups if groups[row] == group]
        self._erase(rows)

    def _erase(self, rows: list[int]) -> None:
        if rows:
            self.tab.erase(rows)
        else:
            self.tab.say("There is no label there to erase.")

    def _labelled(self) -> Array:
        return np.fromiter(self.scene.session.labels, np.int64)


def _coloured(answers: Answers | None, shown: str, colours: dict[str, str]) -> tuple[dict[str, Any], str]:
    if answers is None:
        return no_image(), ""
    assert isinstance(answers.subset, Window)
    colouring = of_answers(answers, shown, colours)
    return image(answers.subset, colouring.rgba), colouring.legend


def _kind_of_map(answers: Answers | None) -> str:
    if answers is None:
        return ""
    if answers.is_finished:
        return "The finished map"
    return "The live map" if answers.subset.image_shape else "A rough live map: zoom in for every pixel"
