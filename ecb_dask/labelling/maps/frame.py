"""The layout that both kinds of map share: bars of controls, the plot, and a caption."""

from collections.abc import Iterable
from html import escape
from importlib.resources import files
from typing import Any

from bokeh.layouts import column, row
from bokeh.models import CustomJS, DataRange1d, InlineStyleSheet, PanTool, WheelZoomTool
from bokeh.models.widgets import Button, Div, Select
from bokeh.plotting import figure

from ecb_dask.labelling.maps.background import Background

STYLE = (files(__package__) / "maps.css").read_text("utf-8")
INK = "#0f172a"
ZOOM = """for (const range of [plot.x_range, plot.y_range]) {
    const middle = (range.start + range.end) / 2, half = (range.end - range.start) / 2 * factor
    range.have_updated_interactively = true
    range.setv({start: middle - half, end: middle + half})
}"""
# Bokeh keeps pixels square only until the first pan or zoom.
KEEP_SHAPE = """const {x_range: x, y_range: y, inner_width: width, inner_height: height} = cb_obj
if (x.have_updated_interactively && width > 0 && height > 0) {
    const middle = (y.start + y.end) / 2, half = (x.end - x.start) / 2 * height / width * (y.flipped ? -1 : 1)
    y.setv({start: middle - half, end: middle + half})
}"""
TAP_RADIUS = 10  # screen pixels
USUAL_WIDTH = 700  # of the plot, until the browser has told it


def menu(options: Iterable[tuple[str, str]], value: str, width: int) -> Select:
    """Make a drop-down menu, in which each option is a value and the text that stands for it."""
    return Select(options=list[Any](options), value=value, width=width)


class Frame:
    def __init__(self, padding: float, y_down: bool = False, **options: Any) -> None:
        self.pan, zoom = PanTool(), WheelZoomTool(zoom_on_axis=False, speed=1 / 400)
        # Bokeh's type hints leave out many of its arguments.
        self.plot: Any = figure(
            x_range=DataRange1d(range_padding=padding),
            y_range=DataRange1d(range_padding=padding, flipped=y_down),
            x_axis_type=None,
            y_axis_type=None,
            match_aspect=True,
            tools=[self.pan, zoom],
            active_drag=self.pan,
            active_scroll=zoom,
            toolbar_location=None,
            context_menu=None,
            outline_line_color="#e2e8f0",
            min_border=0,
            min_height=200,
            sizing_mode="stretch_both",
            **options,
        )
        for side in ("inner_width", "inner_height"):
            self.plot.js_on_change(side, CustomJS(code=KEEP_SHAPE))
        self.width = USUAL_WIDTH
        self.plot.on_change("inner_width", lambda name, old, new: setattr(self, "width", new or USUAL_WIDTH))
        self.caption = Div(sizing_mode="stretch_width", disable_math=True, css_classes=["caption"], margin=0)

    def fit_to(self, renderer: Any) -> None:
        """Let this renderer alone decide the extent of the whole map."""
        self.plot.x_range.renderers = self.plot.y_range.renderers = [renderer]

    def layout(self, *bars: list[Any]) -> Any:
        """Stack the bars, the plot and the caption. The first bar also gets the buttons that zoom."""
        closer, further, whole = (Button(label=label) for label in ("+", "−", "Whole"))
        for button, factor in ((closer, 0.5), (further, 2)):
            button.js_on_click(CustomJS(args={"plot": self.plot, "factor": factor}, code=ZOOM))
        whole.js_on_click(CustomJS(args={"plot": self.plot}, code="plot.reset.emit()"))
        bars = ([*bars[0], closer, further, whole], *bars[1:])
        style = InlineStyleSheet(css=STYLE)
        self.caption.stylesheets = [style]
        for control in (control for bar in bars for control in bar):
            control.update(stylesheets=[style], margin=0, align="center")
        wrapping = {"flex-wrap": "wrap", "gap": "4px 6px", "flex": "none"}
        rows = [row(*bar, sizing_mode="stretch_width", styles=wrapping) for bar in bars]
        return column(*rows, self.plot, self.caption, sizing_mode="stretch_both", spacing=6)

    def edges(self) -> tuple[float, float, float, float] | None:
        """Return the least and the greatest x and y in view, once the browser has told them."""
        x, y = self.plot.x_range, self.plot.y_range
        low, high = (y.end, y.start) if y.flipped else (y.start, y.end)
        return (x.start, x.end, low, high) if x.start < x.end and low < high else None

    def tap_radius(self) -> float:
        """Return how far from a click something may lie and still be meant, in the plot's units."""
        return TAP_RADIUS * (edges[1] - edges[0]) / self.width if (edges := self.edges()) else 0.5

    def say(self, legend: str, notes: list[str], *backgrounds: Background) -> None:
        """Write the caption. `legend` is safe HTML, and `notes` are plain text."""
        failure = next((jobs.failure for jobs in backgrounds if jobs.failure), "")
        doing = next((jobs.doing for jobs in backgrounds if jobs.doing), "")
        status = f'<b class="failure">{escape(failure)}</b>' if failure else f"{doing}…" if doing else ""
        said = escape(" · ".join(filter(None, notes)))
        self.caption.text = (
            f'<div class="line"><span class="legend">{legend}</span><span class="status">{status}</span>'
            f'</div><div class="notes">{said}</div>'
        )
