"""Which rows each latent metric sees, and what its figure is called."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import numpy as np
from sklearn.decomposition import PCA
from threadpoolctl import threadpool_limits

from estimand.data.tables import Columns
from estimand.estimate import Estimate, Results
from estimand.metrics.latent.clustering import cluster_scores
from estimand.metrics.latent.disentanglement import disentanglement
from estimand.metrics.latent.information import total_correlation
from estimand.metrics.latent.interventions import LEAST_DEVIATION
from estimand.metrics.latent.probes import Rows, class_probes, value_probes
from estimand.metrics.latent.sampling import split, with_errors
from estimand.metrics.latent.separation import dithered, most_groups, separated_groups
from estimand.metrics.latent.validation import choices, validation_curves
from estimand.representation.targets import LEAST_ROWS, Target, targets_of

MOST_ROWS, MOST_VALUES, MANY_ROWS = 15_000, 1 << 23, 1500
COUNTED_ROWS, VALIDATED_ROWS, COUNTED_WIDTH = 3000, 1200, 32
MOST_CLUSTERS, CLUSTER_ROWS = 16, 15
FEW_ROWS, FEW_CLASSES, FEW_A_CLASS = 1000, 20, 10


def judge_codes(
    codes: np.ndarray,
    labels: Columns,
    factors: Columns,
    seed: int,
    pixels: np.ndarray | None = None,
) -> Results:
    """With `pixels`, the first label's probes are repeated on those, and on their PCA."""
    order = np.random.default_rng(seed).permutation(len(codes))
    labelled, notes = targets_of(labels, "label")
    widest = max(codes.shape[1], pixels.shape[1] if pixels is not None and labelled else 0)
    most = int(np.clip(MOST_VALUES // widest, MANY_ROWS, MOST_ROWS))
    own = codes[order[:most]].astype(float)
    if constant := int(np.sum(np.ptp(own, axis=0) == 0)):
        notes.append(f"{constant:,} of the {codes.shape[1]:,} codes are constant.")
    facts = {"rows": len(codes), "rows_used": len(own), "width": codes.shape[1], "seed": int(seed)}
    with _quietly():
        return Results.joined(
            Results({}, facts, notes),
            _against_labels(codes, pixels, labelled, order, most, seed),
            _without_labels(own, seed),
            _against_factors(codes, factors, order, most, seed),
        )


@contextmanager
def _quietly() -> Iterator[None]:
    """The fits are small: threads only slow them, and remarks on convergence only alarm."""
    with warnings.catch_warnings(), threadpool_limits(1):
        warnings.filterwarnings("ignore", module="sklearn")
        yield


def _against_labels(
    codes: np.ndarray,
    pixels: np.ndarray | None,
    targets: list[Target],
    order: np.ndarray,
    most: int,
    seed: int,
) -> Results:
    figures: dict[str, Estimate] = {}
    recipe: dict[str, Any] = {}
    notes = []
    for target in targets:
        rows = split(order[target.known[order]][:most])
        centre = codes[rows[0]].mean(axis=0, dtype=float)  # Far from zero, distances lose digits.
        parts = [codes[part] - centre for part in rows]
        lead = target.classes is not None and "label_column" not in recipe
        found = _probes(parts, rows, target, seed, lead)
        if target.classes is not None:
            train, test = map(Rows, parts, (target.classes[part] for part in rows))
            found |= cluster_scores(train, test, seed)
            if (classes := target.classes.max() + 1) > max(FEW_CLASSES, len(rows[0]) / FEW_A_CLASS):
                notes.append(
                    f"The probes for {target.name!r} have only {len(rows[0]):,} rows to learn "
                    f"{classes:,} classes from, so they understate the codes."
                )
        if pixels is not None and target is targets[0]:
            found |= _baselines(pixels, codes.shape[1], rows, target, seed)
        if lead:
            recipe |= {"label_column": target.name, "probe_rows": len(rows[0])}
        if "probe_r2" in found:
            recipe.setdefault("value_column", target.name)
        figures |= {name: figure for name, figure in found.items() if name not in figures}
        if len(targets) > 1:
            figures |= {f"{name}[{target.name}]": figure for name, figure in found.items()}
    return Results(figures, recipe | {"labels": [target.name for target in targets]}, notes)


def _probes(
    parts: list[np.ndarray],
    rows: list[np.ndarray],
    target: Target,
    seed: int,
    curve: bool,
    one_scale: bool = False,
) -> dict[str, Estimate]:
    found: dict[str, Estimate] = {}
    if target.classes is not None:
        train, test = map(Rows, parts, (target.classes[part] for part in rows))
        found |= class_probes(train, test, seed, curve=curve, one_scale=one_scale)
    if target.quantity and target.values is not None:
        train, test = map(Rows, parts, (target.values[part] for part in rows))
        found |= value_probes(train, test, one_scale=one_scale)
    return found


def _baselines(
    pixels: np.ndarray, width: int, rows: list[np.ndarray], target: Target, seed: int
) -> dict[str, Estimate]:
    raw = [pixels[part].astype(np.float32) for part in rows]
    with np.errstate(invalid="ignore"):  # Identical images have no variance to share out.
        main = PCA(min(width, *raw[0].shape), random_state=seed % 2**32).fit(raw[0])
    return {
        f"{kind}_{name}": figure
        for kind, parts in {"pixel": raw, "pca": list(map(main.transform, raw))}.items()
        for name, figure in _probes(parts, rows, target, seed, True, one_scale=True).items()
        if name != "majority_accuracy"
    }


def _without_labels(codes: np.ndarray, seed: int) -> Results:
    points = dithered(codes[:COUNTED_ROWS] - codes[:COUNTED_ROWS].mean(axis=0), seed)
    if points.shape[1] > COUNTED_WIDTH and points.any():
        points = PCA(min(COUNTED_WIDTH, len(points)), random_state=0).fit_transform(points)
    figures, recipe = {"clusters": separated_groups(points, seed)}, {}
    chosen, limit = int(figures["clusters"].value), most_groups(len(points))
    crowded = f"These rows can show at most {limit} clusters, so there may be more than {chosen}."
    notes, points = [crowded] * (chosen > max(1, 2 * limit // 3)), points[:VALIDATED_ROWS]
    most = max(chosen, min(MOST_CLUSTERS, len(points) // CLUSTER_ROWS))
    if (most := min(most, len(np.unique(points, axis=0)))) > 1:
        curves = validation_curves(points, most, seed)
        figures |= {name: curve[chosen] for name, curve in curves.items() if chosen in curve}
        figures |= {f"clusters_by_{name}": Estimate(k) for name, k in choices(curves).items()}
        recipe["curves"] = {
            name: [{"clusters": k} | asdict(figure) for k, figure in curve.items()]
            for name, curve in curves.items()
        }
    if len(codes) >= 8 * (codes.shape[1] + 2):
        found = with_errors(lambda rows: {"": total_correlation(codes[rows])}, len(codes), seed)
        figures["total_correlation"] = found[""].scaled(1, "nats")
    return Results(figures, recipe, notes)


def _against_factors(
    codes: np.ndarray, columns: Columns, order: np.ndarray, most: int, seed: int
) -> Results:
    targets, notes = targets_of(columns, "factor")
    if not targets:
        return Results({}, {}, notes)
    whole = np.all([target.known for target in targets], axis=0)
    if not whole.all():
        notes.append(f"{np.sum(~whole):,} rows lack a factor, and play no part in those scores.")
    if len(rows := order[whole[order]][:most]) < LEAST_ROWS:
        return Results({}, {}, [*notes, f"Fewer than {LEAST_ROWS} rows have every factor."])
    own, levels = codes[rows].astype(float), np.array([t.levels()[rows] for t in targets]).T
    values = np.array([t.values[rows] for t in targets if t.values is not None]).T
    scores = disentanglement(own, levels, values, seed)
    if len(rows) < FEW_ROWS:
        notes.append(
            f"With only {len(rows):,} rows, the disentanglement scores are biased as well as "
            "rough. Published ones take 15,000."
        )
    if 0 < own.std(axis=0).max() < LEAST_DEVIATION:
        notes.append(
            f"No code has a standard deviation of {LEAST_DEVIATION}, so factor_vae_score is 0 by "
            "its definition, and sap suffers too. Scale the codes up."
        )
    matrices = {name: scores.pop(name).round(4).tolist() for name in ("information", "importance")}
    return Results(scores, {"factors": [target.name for target in targets]} | matrices, notes)
