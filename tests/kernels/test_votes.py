import numpy as np
import scipy.sparse as sp

from ecb_dask.kernels.votes import chief_words, evidence, statements

SOURCES = np.array([0, 0, 1, 1, 1])
VOTES = sp.csr_array(np.array([[0, 1, 0.2, 0.5, 0.3], [0, 0, 0, 0, 0], [0, 0, 0.5, 0, 0.5]], np.float32))


def test_a_statement_is_what_one_source_says_of_one_row():
    rows, said = statements(VOTES, SOURCES)
    assert rows.tolist() == [0, 0, 2]
    assert chief_words(said).tolist() == [1, 3, 2]


def test_sources_multiply_and_one_sources_probabilities_mix():
    ratios, dense = np.random.default_rng(0).random((5, 3)), VOTES.toarray()
    expected = [np.log(ratios[1] * (dense[0, 2:] @ ratios[2:])), np.zeros(3), np.log(dense[2] @ ratios)]
    np.testing.assert_allclose(evidence(VOTES, SOURCES, ratios), expected, rtol=1e-6)
