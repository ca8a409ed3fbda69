"""A tab as a Bokeh document: its widgets, and the keys that come back from them."""

from importlib.resources import files
from typing import Any

import jinja2
from bokeh.document import Document
from bokeh.layouts import column, row
from bokeh.models import CustomJS, InlineStyleSheet
from bokeh.models.widgets import Button, Div, TextInput

from ecb_dask.labelling.session import Session
from ecb_dask.labelling.tab import LISTED, Tab

ASSETS = files(__package__)
PARTS: Any = (
    jinja2.Environment(autoescape=True).from_string((ASSETS / "parts.html").read_text("utf-8")).module
)
COMMANDS = {
    "n": "New class",
    "s": "Skip",
    "u": "Undo",
    "l": "Labels",
    "a": "Audit",
    "f": "Finish",
    "Escape": "Back",
}
POLL_MILLISECONDS = 200


class View:
    def __init__(self, session: Session, document: Document) -> None:
        self.tab, self.document = Tab(session), document
        style = InlineStyleSheet(css=(ASSETS / "page.css").read_text("utf-8"))
        self.parts = {
            name: Div(css_classes=[name], stylesheets=[style], disable_math=True, sizing_mode="stretch_width")
            for name in ("header", "main", "choices", "message", "progress")
        }
        self.search = TextInput(placeholder="/ to search, n for a new class", sizing_mode="stretch_width")
        self.search.on_change("value_input", self._on_search)
        self.search.on_change("tags", self._on_key)  # They carry each key from the browser.

        buttons = {key: Button(label=f"{name} ({key[:3].lower()})") for key, name in COMMANDS.items()}
        for key, button in buttons.items():
            button.js_on_click(CustomJS(args={"key": key}, code="window.press(key)"))
        header, main, choices, message, progress = self.parts.values()
        self.picker = column(self.search, choices, width=330)
        work = row(
            column(main, sizing_mode="stretch_width", styles={"min-width": "0"}),
            self.picker,
            column(progress, width=280),
            sizing_mode="stretch_width",
            spacing=12,
        )
        document.title = "ecb label"
        document.add_root(column(header, row(*buttons.values()), message, work, sizing_mode="stretch_width"))
        arguments = {"search": self.search, "choices": choices}
        document.js_on_event(
            "document_ready", CustomJS(args=arguments, code=(ASSETS / "keys.js").read_text("utf-8"))
        )
        lost = "message.text = '<b class=alert>The server has stopped; every label is saved.</b>'"
        document.js_on_event("connection_lost", CustomJS(args={"message": message}, code=lost))
        document.add_periodic_callback(self.draw, POLL_MILLISECONDS)
        self.draw()

    def draw(self) -> None:
        """Bokeh sends only the parts that have changed."""
        tab, card = self.tab, self.tab.card
        texts = {name: str(getattr(PARTS, name)(tab, tab.session, card, LISTED)) for name in self.parts}
        # First, since each change travels alone, and a hidden search box cannot take the keys.
        self.picker.visible = card is not None
        for name, text in texts.items():
            self.parts[name].text = text

    def _on_search(self, name: str, old: str, query: str) -> None:
        self.tab.search(query or "")
        self.draw()

    def _on_key(self, name: str, old: list[Any], new: list[Any]) -> None:
        _, key, query, row, shown = new
        self.tab.search(query)
        self.tab.press(key, row, shown)
        self.draw()
