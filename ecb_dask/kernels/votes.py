"""Votes: a CSR array of rows × words, where a word is one value in one source's legend.

A label is a 1 under its word, a model's probabilities are spread over its words, and silence is no entry.
"""

import numpy as np
import scipy.sparse as sp

from ecb_dask.kernels.arrays import Array, Matrix


def statements(votes: Matrix, sources: Array) -> tuple[Array, Matrix]:
    """Split the votes into what one source says of one row: each statement's row, and statements × words.

    `sources` has the source of each word.
    """
    rows, owners = np.repeat(np.arange(votes.shape[0]), np.diff(votes.indptr)), sources[votes.indices]
    starts = np.flatnonzero(np.diff(rows, prepend=-1) | np.diff(owners, prepend=-1))
    offsets = np.append(starts, votes.nnz).astype(votes.indices.dtype)
    return rows[starts], sp.csr_array((votes.data, votes.indices, offsets), (len(starts), votes.shape[1]))


def sum_by_row(rows: Array, values: Array, n_rows: int) -> Array:
    """Add up the statements' values for each row. `rows` is sorted."""
    offsets = np.append(0, np.bincount(rows, minlength=n_rows).cumsum())
    ones = np.ones(len(rows), np.float32)
    return sp.csr_array((ones, np.arange(len(rows)), offsets), (n_rows, len(rows))) @ values


def evidence(votes: Matrix, sources: Array, ratios: Array) -> Array:
    """Return each row's log likelihood ratio for each class, from `ratios` = P(class | word) / P(class)."""
    rows, said = statements(votes, sources)
    return sum_by_row(rows, np.log(said @ ratios), votes.shape[0])


def chief_words(said: Matrix) -> Array:
    """Return the word to which each statement gives the most probability."""
    if said.nnz == said.shape[0]:
        return said.indices
    largest = np.repeat(np.maximum.reduceat(said.data, said.indptr[:-1]), np.diff(said.indptr))
    places = np.flatnonzero(said.data == largest)
    return said.indices[places[np.searchsorted(places, said.indptr[:-1])]]
