"""Gradient-boosted trees, as scikit-learn's GradientBoostingClassifier grows them by default.

DCI is defined by that classifier's importances, and other boosters weigh their splits otherwise.
This one grows the trees of all the classes at once, from histograms that are one sparse product.
"""

import numpy as np
from scipy.sparse import csc_array

ROUNDS, DEPTH, RATE = 100, 3, 0.1
MOST_BINS, BIN_ROWS = 256, 8


def boost(
    codes: np.ndarray, classes: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each code's importance, and a class for each row. `classes` is known for the first rows."""
    names, truth = np.unique(classes, return_inverse=True)
    known, count, width = len(truth), len(names), codes.shape[1]
    size = int(np.clip(known // BIN_ROWS, 64, MOST_BINS))
    bins = np.array([np.digitize(x, _edges(x[:known], size)) for x in codes.T], np.uint8)
    places = (bins[:, :known].T.astype(int) * width + np.arange(width)).ravel()
    starts = np.arange(known + 1) * width
    counter = csc_array((np.ones(len(places), "f"), places, starts), (size * width, known))

    wanted = truth == np.arange(count)[:, None]
    logits = np.repeat(np.log(wanted.mean(axis=1, keepdims=True), dtype="f"), len(codes), axis=1)
    importances, trees = np.zeros(width), np.arange(count)[:, None] << DEPTH
    for _ in range(ROUNDS):
        chances = np.exp((logits[:, :known] - logits[:, :known].max(axis=0)).clip(-30))
        chances /= chances.sum(axis=0)
        residuals = wanted - chances
        leaves = _grow(bins, counter, residuals, importances, rng) + trees
        slope, curvature = (
            np.bincount(leaves[:, :known].ravel(), part.ravel(), count << DEPTH)
            for part in (residuals, chances * (1 - chances))
        )
        logits += (RATE * (1 - 1 / count) * slope / (curvature + 1e-9)).astype("f").take(leaves)
    return importances / (importances.sum() or 1), names[logits.argmax(axis=0)]


def _edges(values: np.ndarray, size: int) -> np.ndarray:
    """Half are quantiles. The rest lie in the widest gaps, which is where classes part."""
    ordered = np.sort(values)
    even = np.linspace(0, len(ordered) - 2, size // 2 + 1)[1:-1].astype(int)
    after = np.union1d(even, np.argsort(-np.diff(ordered))[: size // 2])
    return (ordered[after] + ordered[after + 1]) / 2


def _grow(
    bins: np.ndarray,
    counter: csc_array,
    residuals: np.ndarray,
    importances: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Each row's leaf in each class's tree. The gains of the splits are added to `importances`."""
    (count, known), (width, rows) = residuals.shape, bins.shape

    def running_totals(members: np.ndarray) -> np.ndarray:
        """Up to each bin of each code: (bins, codes, sum or size, nodes, classes)."""
        columns = np.stack([members * residuals, members]).reshape(-1, known)
        return (counter @ columns.T).reshape(-1, width, 2, len(members), count).cumsum(axis=0)

    nodes = np.zeros((count, rows), np.uint8)
    totals = running_totals(np.ones((1, count, known), bool))
    for depth in range(DEPTH):
        sums, sizes = totals[:, :, 0], totals[:, :, 1]
        whole = np.maximum(sizes[-1], 1)
        pairs = sizes * (whole - sizes)
        gains = (sums - sizes * (sums[-1] / whole)) ** 2 / np.where(pairs > 0, pairs, np.inf)
        # Equal codes take turns at random, and so share their importance.
        gains *= whole * rng.uniform(1, 1.0001, whole.shape).astype("f")
        gains = gains.reshape(-1, *whole.shape[1:])
        edge, code = np.divmod(gains.argmax(axis=0), width)
        importances += np.bincount(code.ravel(), gains.max(axis=0).ravel(), width)
        members = nodes == np.arange(1 << depth, dtype=np.uint8)[:, None, None]
        right = members & (bins[code] > edge.astype(np.uint8)[..., None])
        nodes += right.any(axis=0) * np.uint8(1 << depth)
        if depth + 1 < DEPTH:
            moved = running_totals(right[..., :known])
            totals = np.concatenate([totals - moved, moved], axis=3)
    return nodes
