import numpy as np

from ecb_dask.algorithms.embedding.landmarks import embed
from ecb_dask.algorithms.settings import Settings
from ecb_dask.algorithms.stages import Stages
from ecb_dask.algorithms.weak.student import Student, learn_basis
from ecb_dask.blocks import Executor, Rows


def test_a_rows_own_target_has_no_say_in_its_held_out_score():
    rng = np.random.default_rng(0)
    X, targets = rng.normal(size=(200, 5)), rng.random((200, 3), np.float32)
    space = embed(Stages(Executor()), Rows.from_matrix(X), Settings(n_landmarks=2)).space
    basis, points = learn_basis(space.scaling.features(X)[0], space, 3, 0)
    student = Student(basis, points, np.arange(200) < 150)
    held_out, weights = student.learn(targets, 2)
    np.testing.assert_allclose(basis.outputs(points, weights)[150:], held_out[150:], atol=1e-3)

    targets[0] += 5
    moved = np.abs(student.learn(targets, 2)[0] - held_out).max(axis=1)
    assert moved[0] < 1e-4 < 0.1 < moved[1:].max()
