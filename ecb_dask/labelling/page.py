"""Opens the labelling page, for the command line and for Jupyter."""

import glob
import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import replace
from html import escape
from typing import TYPE_CHECKING

from ecb_dask.blocks import Executor
from ecb_dask.errors import InputError
from ecb_dask.io.data.features import FreeText
from ecb_dask.io.data.readers import Dataset
from ecb_dask.io.locations import locate, require
from ecb_dask.workflow.folder import RunFolder
from ecb_dask.workflow.job import InputFlags

if TYPE_CHECKING:
    from ecb_dask.labelling.project import Project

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
        from ecb_dask.labelling.project import run_folder
        from ecb_dask.labelling.server import serving
        from ecb_dask.labelling.session import Session

        if audit_rows is not None and audit_rows < 1:
            raise InputError(f"an audit of {audit_rows} rows tells nothing; ask for 1 row or more")
        folder = run_folder(out)
        with ExitStack() as stack:
            stack.enter_context(folder.claim(""))
            project = _open_project(folder, inputs, show, fresh)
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
        style = "width: 100%; height: 820px; border: 0; background: white"
        return f'<iframe src="{escape(self.url)}" style="{style}"></iframe>'


def _open_project(folder: RunFolder, inputs: InputFlags, show: Sequence[str], fresh: bool) -> "Project":
    """Free text that is named in `show` is there to be read, and is left out of the features."""
    from ecb_dask.labelling.project import Project

    try:
        return Project(folder, inputs, fresh)
    except FreeText as error:
        if error.column not in show or error.column in (inputs.features or ()):
            raise
        features = [*(inputs.features or ()), f"!{glob.escape(error.column)}"]
        try:
            others = [name for name in show if name != error.column]
            return _open_project(folder, replace(inputs, features=features), others, fresh)
        except InputError as later:  # With no other column, the first error has the better remedy.
            raise InputError(f"{error} Without it: {later}") from None


def label(
    data: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    show: str | Sequence[str] = (),
    features: str | Sequence[str] | None = None,
    batch: str | None = None,
    weak: str | Sequence[str] = (),
    classes: str | os.PathLike[str] | None = None,
    embed: str | None = None,
    embed_model: str | None = None,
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
        os.fspath(data),
        (),
        [features] if isinstance(features, str) else features,
        batch=batch,
        weak=[weak] if isinstance(weak, str) else weak,
        classes=None if classes is None else os.fspath(classes),
        embed=embed,
        embed_model=embed_model,
    )
    shown = [show] if isinstance(show, str) else show
    page = Page(inputs, folder, shown, audit_rows, port, lambda _: nullcontext(Executor.choose(False)), fresh)
    _OPENED[folder] = page
    page._stack.callback(_OPENED.pop, folder)
    return page
