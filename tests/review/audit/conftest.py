import numpy as np
import pytest

from ecb_dask.review.audit.design import Design
from ecb_dask.review.audit.population import Answers, Population


class World:
    """Answers whose truth is known. The last class is never answered, and the one before it is rare."""

    SHARES = np.array([0.55, 0.3, 0.1, 0.045, 0.005, 0])

    def __init__(self, chance_wrong=lambda confidence: 1 - confidence, n_rows=6000):
        rng = np.random.default_rng(0)
        self.codes = rng.choice(6, n_rows, p=self.SHARES)
        self.confidence = (1 - 0.6 * rng.random(n_rows) ** 4).astype(np.float32)
        self.wrong = rng.random(n_rows) < chance_wrong(self.confidence)
        self.truth = np.where(self.wrong, (self.codes + rng.integers(1, 6, n_rows)) % 6, self.codes)
        self.answers = Answers.of(0, self.codes, self.confidence, np.empty(0, int))
        self.population = Population.of(self.answers, 6)
        self.matrix = np.zeros((6, 6))
        np.add.at(self.matrix, (self.codes, self.truth), 1)

    def samples(self, count, n=300, stratified=True):
        design = Design.plan(self.population, n, stratified)
        return (design.sample(self.answers, seed) for seed in range(count))


@pytest.fixture(scope="session")
def world():
    return World()


@pytest.fixture
def make_world():
    return World
