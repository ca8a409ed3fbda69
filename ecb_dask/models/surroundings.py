"""The part of an image's model that looks beyond the pixel."""

from typing import NamedTuple

import numpy as np

from ecb_dask.kernels.arrays import Array, tiles
from ecb_dask.kernels.images import cascade, ring_means_at
from ecb_dask.kernels.loss import softmax
from ecb_dask.models.scorers import RBFNetwork, log_scores, mixed
from ecb_dask.models.stored import stored

FARTHEST = 1e6  # components are held within this, so that their squares stay finite in float32


@stored("image-components")
class Components:
    """A few combinations of the bands, in which a distance of 1 between two pixels is an edge."""

    mean: Array
    axes: Array
    imputed: bool  # whether a pixel that lacks only some bands has an answer

    def of(self, pixels: Array) -> Array:
        """Return the pixels' components, which are NaN on a pixel with no answer."""
        components = np.empty((len(pixels), self.axes.shape[1]), np.float32)
        for tile in tiles(*pixels.shape):
            known = np.isfinite(pixels[tile])
            centred = np.where(known, pixels[tile] - self.mean, 0)
            components[tile] = np.clip(centred @ self.axes, -FARTHEST, FARTHEST)
            if not known.all():
                unanswered = np.isnan(pixels[tile]).all(axis=1) if self.imputed else ~known.all(axis=1)
                components[tile][unanswered] = np.nan
        return components


@stored("image-filters")
class Filters:
    """The filters that smooth an image's components and probabilities. `kernels.images` describes rings."""

    components: Components
    cascade: tuple[int, ...]  # the distances of the rings that smooth the components
    levels: tuple[int, ...]  # which of the cascade's results are features
    rings: tuple[int, ...]  # the distances of the rings that smooth the probabilities

    @property
    def margin(self) -> int:
        """The greatest distance, in pixels, at which one pixel affects another's answer."""
        return sum(self.cascade) + max(self.rings)

    def features(self, components: Array) -> Array:
        """Smooth an image of the components, and return the chosen `levels` as one image's channels."""
        smoothed = enumerate(cascade(components, self.cascade))
        return np.concatenate([level for number, level in smoothed if number in self.levels])


class Stencils(NamedTuple):
    """All that the answers of some pixels depend on. Each array is pixels × `ring_offsets` × any channels."""

    features: Array
    pixel_proba: Array
    affinities: Array

    def subset(self, chosen: Array | slice) -> "Stencils":
        return Stencils(*(array[chosen] for array in self))


@stored("context-network")
class ContextNetwork:
    """An RBF network on some of the features. Its outputs are several members' scores, side by side."""

    columns: Array
    scales: Array
    network: RBFNetwork
    shares: Array  # each member's weight

    def proba(self, features: Array) -> Array:
        return mixed(self.network.outputs(features[:, self.columns] * self.scales), self.shares)


@stored("surroundings")
class Surroundings:
    """Blend the pixel's own answer with the networks', smooth the blend, and calibrate it."""

    filters: Filters
    pixel_share: float
    pixel_inverse_temperature: float
    networks: tuple[ContextNetwork, ...]
    smoothing: Array  # the weight of no smoothing, of that over one ring, over two, and so on
    inverse_temperature: float
    offsets: Array

    def blend(self, features: Array, pixel_proba: Array) -> Array:
        proba = np.float32(self.pixel_share) * tempered(pixel_proba, self.pixel_inverse_temperature)
        for network in self.networks:
            proba += network.proba(features)
        return proba

    def calibrated(self, smoothed: Array) -> Array:
        return tempered(smoothed, self.inverse_temperature, self.offsets)

    def smoothed_at(self, near: Stencils) -> Array:
        """Return the map's probabilities at these pixels, before calibration."""
        flat = (array.reshape(-1, array.shape[2]) for array in (near.features, near.pixel_proba))
        blend = self.blend(*flat).reshape(near.pixel_proba.shape)
        return self.smoothing @ ring_means_at(blend, near.affinities)


def tempered(proba: Array, inverse_temperature: float, offsets: Array | float = 0.0) -> Array:
    """Sharpen or soften probabilities by an inverse temperature, and add offsets to their scores."""
    return softmax(np.float32(inverse_temperature) * log_scores(proba) + offsets)
