"""Every score of codes against known factors, at disentanglement_lib's settings."""

from typing import Any

import numpy as np

from estimand.metrics.latent.information import information_scores, mutual_information
from estimand.metrics.latent.interventions import beta_vae_score, factor_vae_score, irs
from estimand.metrics.latent.prediction import dci_scores, explicitness, sap, sap_r2
from estimand.metrics.latent.sampling import split, with_errors

MOST_CODES = 64  # Of wider codes, only this many are used to predict the factors.


def disentanglement(
    codes: np.ndarray, factors: np.ndarray, values: np.ndarray, seed: int
) -> dict[str, Any]:
    """`Estimate`s, and the matrices "information" and "importance", of shape (codes, factors).

    `factors` are whole numbers from 0. `values` has a column for each that is a quantity.
    """
    information = mutual_information(split(codes)[0], split(factors)[0])
    places = np.argsort(np.argsort(-information, axis=0), axis=0).min(axis=1)
    used = np.sort(np.argsort(places, kind="stable")[:MOST_CODES])

    def score(rows: np.ndarray) -> dict[str, Any]:
        own, known, rng = codes[rows], factors[rows], np.random.default_rng([seed, *rows[:8]])
        train, few = (split(own)[0], split(known)[0]), own[:, used]
        scores = information_scores(*train) | dci_scores(few, known, seed)
        scores |= {"explicitness": explicitness(few, known), "irs": irs(*train)}
        if values.size:
            scores["sap_r2"] = sap_r2(own, values[rows])
        if factors.shape[1] > 1:
            scores["beta_vae_score"] = beta_vae_score(few, known, rng)
            scores["factor_vae_score"] = factor_vae_score(few, known, rng)
        return scores

    scores, importance = with_errors(score, len(codes), seed), np.zeros_like(information)
    importance[used] = scores["importance"]
    return scores | {"sap": sap(codes, factors, information, seed), "importance": importance}
