"""The page's map: a scene to paint on, or a scatter plot of the data to click and lasso."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ecb_dask.labelling.maps.data_panel import DataMap
    from ecb_dask.labelling.maps.scene_panel import Scene
    from ecb_dask.labelling.session import Session


def open_map(session: "Session") -> "Scene | DataMap":
    """Start reading the map in the background. Each tab then takes a `panel` of it."""
    from ecb_dask.labelling.maps.data_panel import DataMap
    from ecb_dask.labelling.maps.scene_panel import Scene

    return DataMap(session) if session.project.dataset.grid is None else Scene(session)
