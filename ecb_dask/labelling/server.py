"""Serves the page on loopback. The token starts every address, and one gate stands before every route."""

import asyncio
import secrets
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from typing import Any

from bokeh.application import Application
from bokeh.application.handlers import FunctionHandler
from bokeh.server.server import BaseServer
from bokeh.server.tornado import BokehTornado
from tornado.httpserver import HTTPServer
from tornado.httputil import HTTPHeaders, HTTPServerRequest
from tornado.ioloop import IOLoop
from tornado.netutil import bind_sockets
from tornado.web import OutputTransform, RequestHandler, StaticFileHandler

from ecb_dask.errors import InputError
from ecb_dask.labelling import exports
from ecb_dask.labelling.maps import open_map
from ecb_dask.labelling.session import Session
from ecb_dask.labelling.view import View

LOOPBACK = ("127.0.0.1", "localhost")
HEADERS = {
    # Bokeh starts from an inline script, and compiles its callbacks.
    "Content-Security-Policy": "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:",
    "Referrer-Policy": "no-referrer",
}


class Refusal(RequestHandler):
    def prepare(self) -> None:
        self.set_status(403)
        self.finish("Open the whole address that ecb label printed. It changes at each start.")


class Download(StaticFileHandler):
    """An export keeps its name as the labels change, so no copy of it may be taken for the present one."""

    def compute_etag(self) -> None:
        return None

    def should_return_304(self) -> bool:
        return False

    def set_extra_headers(self, path: str) -> None:
        self.set_header("Cache-Control", "no-store")


class WithHeaders(OutputTransform):
    def transform_first_chunk(
        self, status_code: int, headers: HTTPHeaders, chunk: bytes, finishing: bool
    ) -> tuple[int, HTTPHeaders, bytes]:
        headers.update(HEADERS)
        return status_code, headers, chunk


class GatedApplication(BokehTornado):
    def find_handler(self, request: HTTPServerRequest, **kwargs: Any) -> Any:
        """Refuse a request that lacks the token or has another origin. A tunnel may change the port."""
        has_token = secrets.compare_digest(request.path[: len(self.prefix)].encode(), self.prefix.encode())
        origin = f"http://{request.host}"
        if has_token and request.host_name in LOOPBACK and request.headers.get("Origin", origin) == origin:
            return super().find_handler(request, **kwargs)
        return self.get_handler_delegate(request, Refusal)

    def log_request(self, handler: RequestHandler) -> None:
        """Log nothing, since an address holds the token."""


@contextmanager
def serving(session: Session, port: int) -> Iterator[str]:
    """Yields the page's address. The server has a thread of its own, as a notebook's loop may be busy."""
    try:
        sockets = bind_sockets(port, LOOPBACK[0])
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot serve on port {port} ({error}); choose another --port") from error
    token = secrets.token_hex(24)
    started: Future[Any] = Future()
    shared_map = open_map(session)
    downloads = (
        r"/exports/(labelled\.\w+)",
        Download,
        {"path": str(session.project.path / exports.FOLDER)},
    )

    def show(document: Any) -> None:
        View(session, shared_map, document)

    async def serve() -> None:
        try:
            application = GatedApplication(
                {"/": Application(FunctionHandler(show))},
                prefix=f"/{token}",
                extra_patterns=[downloads],
                extra_websocket_origins=[f"{host}:*" for host in LOOPBACK],
            )
            application.add_transform(WithHeaders)
            http, stopped = HTTPServer(application), asyncio.Event()
            http.add_sockets(sockets)
            server = BaseServer(IOLoop.current(), application, http)
            server.start()
        except Exception as error:
            return started.set_exception(error)
        started.set_result(partial(asyncio.get_running_loop().call_soon_threadsafe, stopped.set))
        await stopped.wait()
        server.stop()

    thread = threading.Thread(target=lambda: asyncio.run(serve()), name="ecb-page", daemon=True)
    thread.start()
    stop = started.result()
    try:
        yield f"http://{LOOPBACK[0]}:{sockets[0].getsockname()[1]}/{token}/"
    finally:
        stop()
        thread.join()
        shared_map.close()
