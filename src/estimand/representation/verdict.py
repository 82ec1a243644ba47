"""What the figures of a representation mean, in plain sentences."""

import math
from collections.abc import Mapping
from typing import Any

from estimand.estimate import Estimate

MEANINGS = {
    "probe_accuracy": "How often a linear classifier names the class from the code.",
    "knn_accuracy": "The same, by a vote of the five nearest codes.",
    "majority_accuracy": "What always naming the commonest class scores.",
    "probe_r2": "The share of a quantity's variance that a linear model explains.",
    "knn_r2": "The same, by the mean of the five nearest codes.",
    "cluster_accuracy": "The share in the right class, with one k-means cluster matched to each.",
    "nmi": "Those clusters' normalised mutual information with the classes.",
    "ari": "Their adjusted Rand index. 0 is chance.",
    "mixture_accuracy": "Matched accuracy, for a Gaussian mixture in place of k-means.",
    "mixture_nmi": "Normalised mutual information, for that mixture.",
    "mixture_ari": "The adjusted Rand index, for that mixture.",
    "clusters": "How many groups of codes stand apart, found without labels.",
    "instability": "How far k-means on two halves disagree at that number. 1 is random labelling.",
    "capacity": "The bits for each code that carry from one half's clustering to the other's.",
    "gap": "The log of how much tighter the clusters are than those of uniform noise.",
    "silhouette": "How much nearer a code is to its own cluster than to the next. 1 is best.",
    "mig": "Mutual information gap: how much more the best code says of a factor than the next.",
    "dci_disentanglement": "Whether each code serves to predict only one factor.",
    "dci_completeness": "Whether each factor is predicted from only one code.",
    "dci_informativeness": "How often boosted trees name a factor's value.",
    "sap": "How much more accurate the best single code is for a factor than the next.",
    "sap_r2": "The same gap in squared correlation, for factors that are numbers.",
    "modularity": "Whether each code has information on only one factor.",
    "explicitness": "How well a linear classifier ranks a factor's values. 0.5 is chance.",
    "irs": "How little a code moves while its own factor is held fixed.",
    "beta_vae_score": "How often the factor that pairs share is told from their differences.",
    "factor_vae_score": "How often it is told from the code that varies least.",
    "total_correlation": "How much the codes repeat one another, if Gaussian. 0 is independent.",
}


def verdict(figures: Mapping[str, Estimate], recipe: Mapping[str, Any]) -> list[str]:
    def of(column: str) -> str:
        return repr(recipe[column]) if len(recipe["labels"]) > 1 else "the label"

    found = []
    if (accuracy := figures.get("probe_accuracy")) is not None:
        found.append(
            f"A linear probe tells {of('label_column')} from the codes {accuracy.value:.1%} of the "
            f"time, where guessing gives {figures['majority_accuracy'].value:.1%}."
            + _beside_baselines(figures)
        )
    if (explained := figures.get("probe_r2")) is not None:
        share = max(0, explained.value)
        found.append(
            f"A linear probe explains {share:.0%} of the variance of {of('value_column')}."
        )
    if (mig := figures.get("mig")) is not None:
        how = "mostly" if mig.value > 0.5 else "partly" if mig.value > 0.15 else "hardly"
        found.append(f"The factors {how} have a code each: the MIG is {mig.digits}, of at most 1.")
    if (count := figures["clusters"].value) == 1:
        return [*found, "The codes form one cloud, with no clear gaps in it."]
    return [*found, f"The codes form {count:.0f} separate groups."]


def _beside_baselines(figures: Mapping[str, Estimate]) -> str:
    if "pca_probe_accuracy" not in figures:
        return ""
    own, pixels, main = (figures[f"{kind}probe_accuracy"] for kind in ("", "pixel_", "pca_"))
    best = max(pixels, main, key=float)
    lead, doubt = own.value - best.value, 2 * math.hypot(own.stderr or 0, best.stderr or 0)
    outcome = "beat both" if lead > doubt else "do worse" if lead < -doubt else "add nothing clear"
    return (
        f" Raw pixels give {pixels.value:.1%} and PCA of the same width {main.value:.1%}, so the "
        f"codes {outcome}."
    )


def in_order(figures: Mapping[str, Estimate]) -> dict[str, Estimate]:
    """As `MEANINGS` has them, each followed by its variants."""

    def place(name: str) -> int:
        plain = name.removeprefix("pixel_").removeprefix("pca_").partition("[")[0]
        plain = "clusters" if plain.startswith("clusters_by") else plain
        return list(MEANINGS).index(plain if plain in MEANINGS else plain.rpartition("_")[0])

    return {name: figures[name] for name in sorted(figures, key=place)}
