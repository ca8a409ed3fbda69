"""How much a trusted label that contradicts the sources weighs, since it may have been given to correct them.

Corrections are chosen by the very outcome that is to be learnt, and make a good source seem useless. The
unlabelled rows give them away. Wrong votes are more doubtful than right ones, so if the sources were wrong as
often as they are on the labels, all their votes would be as doubtful as those are. This is a case-control
study with a sample of the population beside it (Cosslett 1981). Its likelihood is summed over a grid.
"""

import numpy as np
from scipy.special import ndtr, ndtri, softmax

from ecb_dask.kernels.arrays import Array

BANDS = np.r_[0, 1 / 64, 1 / 32, 1 / 16, np.arange(1, 9) / 8]  # of the votes' quantiles, the doubtful first
ERRORS = ndtr(np.linspace(-2.6, 2.6, 27))  # the share of all votes that are wrong
SLOPES = (-1, 0, 0.3, 0.6, 1.2, 3)  # of the probit of being wrong, on that of the doubt's quantile
SOUGHT = (0, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99)  # the share of the labels that were not drawn at random
ANYWHERE = 100
# How those were sought: how far down the quantiles they lie on average, whether right votes were labelled
# too, and the prior. The first is for corrections, and the others for a list of doubtful votes.
WAYS = np.array([(ANYWHERE, 0, 6), *((4.0**-i, also_right, 1) for i in (1, 2, 3) for also_right in (0, 1))])
MEANINGLESS = 0.1  # the prior of votes that are no better than a guess, as those of another numbering are
MISNAMED = 0.01  # how much rarer it is for names than for numbers to stand for other classes


def weight_of_wrong(
    quantiles: Array, wrong: Array, weights: Array, n_classes: int, kappa: float, are_names: bool
) -> float:
    """Return the factor, from 0 to 1, for the labels that say that their row's vote is `wrong`.

    `quantiles` has the place of each label's vote among all votes, from 0 for the most doubtful to 1.
    `kappa` is Cohen's, between the votes and what the features foretell. `are_names` is false for numbers.
    """
    *axes, way = (a.reshape(-1, 1, 1) for a in np.meshgrid(ERRORS, SLOPES, SOUGHT, range(len(WAYS))))
    (error, slope, sought), (reach, also_right, prior) = axes, WAYS.T[:, way]
    # Each table is hypotheses × bands × (right, wrong).
    low, high = BANDS[:-1, None], BANDS[1:, None]
    probits = ndtri(error) * np.hypot(1, slope) - slope * ndtri((low + high) / 2)
    of_votes = (high - low) * ndtr([-1, 1] * probits).clip(1e-9)
    pull = (np.exp(-low / reach) - np.exp(-high / reach)) / (high - low) * np.maximum([0, 1], also_right)
    chosen = 1 - sought + sought * pull / (pull * of_votes).sum(axis=(1, 2), keepdims=True)
    counts = np.zeros(of_votes.shape[1:])
    np.add.at(counts, (np.searchsorted(BANDS, quantiles) - 1, wrong.astype(int)), weights)

    # The better the features foretell the votes, the likelier that they are good, and worth correcting.
    prior, skill = prior * np.exp(-(ndtri(error) ** 2) / 2), 1 - 1 / n_classes - error
    odds = np.where(sought, kappa, len(SOUGHT) - 1)
    useful = prior * odds * np.abs(skill) ** (2 * kappa) * (skill > 0) * (slope > 0)
    useless = prior * (slope <= 0) * (sought == 0)
    believed = MEANINGLESS * (skill < 0.05) * np.where(are_names & (skill < -0.05), MISNAMED, 1)
    prior = useful / useful.sum() + believed * useless / useless.sum() + 1e-300
    posterior = softmax(np.tensordot(np.log(of_votes * chosen), counts) + np.log(prior).ravel())

    # Corrections are weighed down to their share of all votes; but less so where mistakes crowd among the
    # doubtful votes, since they then say little against the others.
    corrections = np.log(chosen[:, :1, :1] / chosen[:, :1, 1:]) / np.hypot(1, slope)
    # Labels from a list were chosen by what could be seen, and teach truly of rows like theirs. So they keep
    # their weight, for as long as a vote's class stays twice as likely as the average other class.
    n_right, n_wrong = counts.sum(axis=0) + 0.1
    listed = np.log(min((n_classes - 1) / 2 * n_right / n_wrong, 1)) * (sought > 0)
    return float(np.exp(posterior @ np.minimum(listed, corrections * (reach == ANYWHERE)).ravel()))
