"""Opens the labelling page, for the command line and for Jupyter."""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from html import escape

from ecb_dask.blocks import Executor
from ecb_dask.errors import InputError
from ecb_dask.io.data.readers import Dataset
from ecb_dask.io.locations import locate, require
from ecb_dask.workflow.job import InputFlags

_OPENED: dict[str, "Page"] = {}  # by `label`, for each run folder


class Page:
    """A page that is being served at `url`. It holds the run folder until it is closed."""

    def __init__(
        self,
        inputs: InputFlags,
        out: str,
        show: Sequence[str],
        audit_rows: int | None,
        port: int,
        executor_for: Callable[[Dataset], AbstractContextManager[Executor]],
        fresh: bool = False,
    ) -> None:
        require("bokeh"), require("matplotlib")
        from ecb_dask.labelling.project import Project, run_folder
        from ecb_dask.labelling.server import serving
        from ecb_dask.labelling.session import Session

        if audit_rows is not None and audit_rows < 1:
            raise InputError(f"an audit of {audit_rows} rows tells nothing; ask for 1 row or more")
        folder = run_folder(out)
        with ExitStack() as stack:
            stack.enter_context(folder.claim(""))
            project = Project(folder, inputs, fresh)
            executor = stack.enter_context(executor_for(project.dataset))
            self._session = Session(project, show, audit_rows, executor)
            stack.callback(self._session.close, wait=False)
            self.url = stack.enter_context(serving(self._session, port))
            self._stack = stack.pop_all()

    def close(self, wait: bool = True) -> None:
        """Stop serving and free the folder, by default once the fit that is running has ended."""
        self._session.close(wait)
        self._stack.close()

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 680px; border: 0; background: white"
        return f'<iframe src="{escape(self.url)}" style="{style}"></iframe>'


def label(
    data: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    show: str | Sequence[str] = (),
    features: str | Sequence[str] | None = None,
    batch: str | None = None,
    audit_rows: int | None = None,
    port: int = 0,
    fresh: bool = False,
) -> Page:
    """Open the page of `ecb label`, whose flags these are. As the value of a Jupyter cell, it shows there.

    It refits on the current Dask client, if there is one. The page has a `url`, and `close()` stops it.
    So does another call with the same `out`, as when the cell is run again.
    """
    folder = locate(os.fspath(out))
    if folder in _OPENED:
        _OPENED[folder].close()
    inputs = InputFlags(
        os.fspath(data), (), [features] if isinstance(features, str) else features, batch=batch
    )
    shown = [show] if isinstance(show, str) else show
    page = Page(inputs, folder, shown, audit_rows, port, lambda _: nullcontext(Executor.choose(False)), fresh)
    _OPENED[folder] = page
    page._stack.callback(_OPENED.pop, folder)
    return page
