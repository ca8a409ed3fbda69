"""A tab as a Bokeh document: plain HTML around the map, and the channel between the two sides."""

import json
from importlib.resources import files
from typing import Any

import jinja2
from bokeh.document import Document
from bokeh.layouts import column
from bokeh.models import CustomJS, Spacer

from ecb_dask.labelling.exports import formats_for
from ecb_dask.labelling.session import Session, ready
from ecb_dask.labelling.tab import Tab
from ecb_dask.review.held_out import NO_ESTIMATE
from ecb_dask.review.verdict import in_plain_words, is_too_wide

ASSETS = files(__package__)
PAGE, STYLE, SCRIPT = ((ASSETS / f"page.{kind}").read_text("utf-8") for kind in ("html", "css", "js"))
MACROS: Any = (
    jinja2.Environment(autoescape=True)
    .from_string(
        (ASSETS / "parts.html").read_text("utf-8"),
        {helper.__name__: helper for helper in (ready, formats_for, is_too_wide, in_plain_words)}
        | {"NO_ESTIMATE": NO_ESTIMATE},
    )
    .module
)
PARTS = ("title", "nav", "card", "prompt", "choices", "progress", "filters", "main", "status")
POLL_MILLISECONDS = 100


def parts_of(tab: Tab) -> dict[str, str]:
    """Render each part of the page as HTML, and add the names of the screen and of its subject."""
    tab.settle()
    subject = tab.subject  # first: if a row arrives meanwhile, a key is refused rather than misplaced
    parts = {name: str(getattr(MACROS, name)(tab, tab.session)) for name in PARTS}
    return parts | {"screen": tab.screen, "subject": subject}


class View:
    """Passes the browser's actions to a `Tab`, and sends back the parts of the page that have changed."""

    def __init__(self, session: Session, shared_map: Any, document: Document) -> None:
        self.tab = Tab(session)
        self.panel = shared_map.panel(self.tab)
        self.sent: dict[str, str] | None = None  # None until the browser listens
        # Their tags carry the actions from the browser, and the changed parts to it.
        self.inbox, self.outbox = Spacer(), Spacer()
        self.inbox.on_change("tags", self._on_action)

        document.title = "ecb label"
        document.template = PAGE  # type: ignore[assignment]  # As text, it extends Bokeh's own.
        # A key that was pressed while the line was down must not count later, so the person reloads.
        document.config.update(reconnect_session=False, notify_connection_status=False)
        document.template_variables["style"] = STYLE
        document.add_root(column(self.panel.layout, name="map", sizing_mode="stretch_both"))
        document.add_root(column(self.inbox, self.outbox, name="channel", visible=False))
        channel = {"inbox": self.inbox, "outbox": self.outbox}
        document.js_on_event("document_ready", CustomJS(args=channel, code=SCRIPT))
        document.js_on_event("connection_lost", CustomJS(code="document.body.dataset.stopped = true"))
        document.add_periodic_callback(self.draw, POLL_MILLISECONDS)

    def draw(self) -> None:
        """Send the changed parts together, so that a row never shows beside another's guesses."""
        if self.sent is not None:
            parts = parts_of(self.tab)
            if changed := {name: text for name, text in parts.items() if self.sent.get(name) != text}:
                self.sent, self.outbox.tags = parts, [json.dumps(changed)]
        self.panel.refresh()

    def _on_action(self, name: str, old: list[str], new: list[str]) -> None:
        if (message := json.loads(new[0]))["action"] == "hello":
            self.sent = {}
        else:
            self.tab.act(**message)
        self.draw()
