"""Figures about a model's codes."""

import numpy as np

from estimand.estimate import Estimate


def active_units(means: np.ndarray, variances: np.ndarray) -> Estimate:
    """How many latents tell images apart, from each image's posterior means and variances.

    A latent is active if the variance of its mean between images is over 0.01 (Burda et al., 2016),
    measured here in units of its whole variance. That is 1 under a standard normal prior, but a
    learnt prior may take any scale. A third axis holds the categories of a one-hot latent.
    """
    between, within = (
        part.reshape(means.shape[1], -1).sum(axis=1)
        for part in (means.var(axis=0, dtype=np.float64), variances.mean(axis=0))
    )
    return Estimate(int(np.sum(between > 0.01 * (between + within))), None, "latents")


def cluster_error(clusters: np.ndarray, labels: np.ndarray) -> Estimate:
    """The share of images whose label is not the commonest among the others in their cluster."""
    rows, columns = (np.unique(values, return_inverse=True)[1] for values in (clusters, labels))
    table = np.zeros((rows.max() + 1, columns.max() + 1))
    np.add.at(table, (rows, columns), 1)
    rivals = np.sort(np.pad(table, ((0, 0), (1, 0))), axis=1)[:, -2]
    # An image has no vote on its own label, and a tie counts against it.
    return Estimate.of_mean(table[rows, columns] - 1 <= rivals[rows])
