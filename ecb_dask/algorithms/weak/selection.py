"""How much a trusted label that contradicts the sources weighs, since it may have been given to correct them.

Corrections are chosen by the very outcome that is to be learnt, and make a good source seem useless. The
unlabelled rows give them away. Wrong votes are more doubtful than right ones, so if the sources were wrong as
often as they are on the labels, all their votes would be as doubtful as those are. This is a case-control
study with a sample of the population beside it (Cosslett 1981). Its likelihood is summed over a grid.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, softmax

from ecb_dask.kernels.arrays import Array

BANDS = np.r_[0, 1 / 64, 1 / 32, 1 / 16, np.arange(1, 9) / 8]  # of the votes' quantiles, the doubtful first
ANYWHERE = 100  # the reach of corrections
MEANINGLESS = 0.05  # the prior of votes that are no better than guesses, as those of another numbering are
MISNAMED = 0.01  # how much rarer it is for names than for numbers to stand for other classes


class Hypotheses(NamedTuple):
    """How good the votes are, and how the labels were chosen. Each field is hypotheses × 1 × 1."""

    error: Array  # the share of all votes that are wrong
    slope: Array  # of the probit of being wrong, on that of the doubt's quantile
    sought: Array  # the share of the labels that were not drawn at random
    reach: Array  # the mean quantile of a list of doubtful votes from which those were taken
    also_right: Array  # 1 if they include its right votes, and else 0

    @classmethod
    def all(cls) -> "Hypotheses":
        errors, shares = ndtr(np.linspace(-2.6, 2.6, 27)), (0, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99)
        axes = errors, (-1, 0, 0.3, 0.6, 1.2, 3), shares, (1 / 64, 1 / 16, 1 / 4, ANYWHERE), (0, 1)
        return cls(*(axis.reshape(-1, 1, 1) for axis in np.meshgrid(*axes)))

    def chances(self) -> tuple[Array, Array]:
        """Return the votes' shares, and how readily each is labelled, by band and by right or wrong."""
        error, slope, sought, reach, also_right = self
        low, high = BANDS[:-1, None], BANDS[1:, None]
        probits = ndtri(error) * np.hypot(1, slope) - slope * ndtri((low + high) / 2)
        of_votes = (high - low) * ndtr([-1, 1] * probits).clip(1e-9)
        pull = (np.exp(-low / reach) - np.exp(-high / reach)) / (high - low) * np.maximum([0, 1], also_right)
        return of_votes, 1 - sought + sought * pull / (pull * of_votes).sum(axis=(1, 2), keepdims=True)

    def prior(self, n_classes: int, kappa: float, are_names: bool) -> Array:
        """Return the log prior. Votes that the features foretell are seldom guesses, and worth correcting."""
        error, slope, sought, reach, also_right = self
        odds = (1 - error) / error * (n_classes - 1)  # of a vote's class, against the average other class
        prior = np.exp(-(ndtri(error) ** 2) / 2) * ((1 - np.minimum(odds, 1 / odds)) ** (8 * kappa) + 0.005)
        # All labels are random at odds of 1 to kappa, and corrections are as likely as all six lists.
        ways = np.where(sought, kappa, 6) * np.where(reach == ANYWHERE, 6 * (1 - also_right), 1)
        useful = prior * ways * (odds > 1) * (slope > 0)
        useless = prior * (sought == 0) * (odds < 1.5) * (slope <= 0)
        believed = MEANINGLESS * np.where(are_names & (odds < 1 / 1.5), MISNAMED, 1)
        return np.log(useful / useful.sum() + believed * useless / useless.sum() + 1e-300).ravel()


def weight_of_wrong(
    quantiles: Array, wrong: Array, weights: Array, n_classes: int, kappa: float, are_names: bool
) -> float:
    """Return the factor, from 0 to 1, for the labels that say that their row's vote is `wrong`.

    `quantiles` has the place of each label's vote among all votes, from 0 for the most doubtful to 1.
    `kappa` is Cohen's, between the votes and what the features foretell. `are_names` is false for numbers.
    """
    counts = np.zeros((len(BANDS) - 1, 2))
    np.add.at(counts, (np.searchsorted(BANDS, quantiles) - 1, wrong.astype(int)), weights)
    grid = Hypotheses.all()
    of_votes, chosen = grid.chances()
    posterior = softmax(
        np.tensordot(np.log(of_votes * chosen), counts) + grid.prior(n_classes, kappa, are_names)
    )
    # Corrections are weighed down to their share of all votes; but less so where mistakes crowd among the
    # doubtful votes, since they then say little against the others.
    corrections = np.log(chosen[:, :1, :1] / chosen[:, :1, 1:]) / np.hypot(1, grid.slope)
    # Labels from a list were chosen by what could be seen, and teach truly of rows like theirs. So they keep
    # their weight, for as long as a vote's class stays twice as likely as the average other class.
    n_right, n_wrong = counts.sum(axis=0) + 0.1
    listed = np.log(min((n_classes - 1) / 2 * n_right / n_wrong, 1)) * (grid.sought > 0)
    return float(np.exp(posterior @ np.minimum(listed, corrections * (grid.reach == ANYWHERE)).ravel()))
