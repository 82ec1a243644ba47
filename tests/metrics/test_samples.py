import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.linalg import sqrtm
from scipy.spatial.distance import cdist

import estimand as es
from estimand.metrics import compare_features, frechet_distance, inception_score, pairs

SHARES = ("precision", "recall", "coverage")


def by_definition(x, y):
    x, y = x.astype(float), y.astype(float)
    xx, yy, xy = ((a @ b.T / x.shape[1] + 1) ** 3 for a, b in ((x, x), (y, y), (x, y)))
    own = sum((k.sum() - k.trace()) / (len(k) * (len(k) - 1)) for k in (xx, yy))
    across = cdist(x, y)
    real, generated = (np.sort(cdist(a, a), axis=1) for a in (x, y))
    inside = across < real[:, 5:6]
    return {
        "kernel": own - 2 * xy.mean(),
        "precision": (across <= real[:, 3:4]).any(axis=0).mean(),
        "recall": (across <= generated[:, 3]).any(axis=1).mean(),
        "density": inside.sum() / (5 * len(y)),
        "coverage": inside.any(axis=1).mean(),
    }


CASES = {
    "plain": lambda draw: (draw((300, 24)), 1.1 * draw((170, 24)) + 0.2),
    "far from the origin": lambda draw: (draw((200, 24)) + 300, draw((200, 24)) + 300.3),
    "tiny": lambda draw: (draw((200, 24)) * 1e-20, draw((200, 24)) * 2e-20),
    "tight clusters": lambda draw: [draw((200, 4)) + 1e4 * (draw((200, 1)) > 0) for _ in "xy"],
    "a lattice, full of ties": lambda draw: (draw((200, 3)).round(), draw((200, 3)).round()),
    "identical": lambda draw: [draw((200, 24))] * 2,
    "collapsed": lambda draw: (draw((200, 24)), np.ones((150, 1)) * draw((1, 24)) / 2),
}


@pytest.mark.parametrize("small_work", [0, np.inf], ids=["float32 first", "float64"])
@pytest.mark.parametrize("case", CASES)
def test_the_blocked_pass_gives_what_the_definitions_do(rng, monkeypatch, case, small_work):
    monkeypatch.setattr(pairs, "TILE", 64)
    monkeypatch.setattr(pairs, "SMALL_WORK", small_work)
    x, y = (part.astype(np.float32) for part in CASES[case](rng.standard_normal))
    found = compare_features(x, y, quick=True)
    for name, expected in by_definition(x, y).items():
        slack = 1e-3 * found[name].stderr if name == "kernel" else 0
        assert found[name].value == pytest.approx(expected, rel=1e-5, abs=slack + 1e-12), name


@pytest.mark.parametrize(("n", "m"), [(500, 300), (20, 300), (12, 9)])
@pytest.mark.parametrize("error", [False, True])
def test_the_frechet_distance_matches_its_formula(rng, n, m, error):
    x, y = (rng.normal(k / 99, 1, (k, 30)) @ rng.normal(size=(30, 30)) for k in (n, m))
    x[:, 0], y[:, 1] = 0, y[:, 2]  # A dead feature, and a repeated one.
    a, b = np.cov(x.T), np.cov(y.T)
    root = np.trace(sqrtm((a + 1e-11 * np.eye(30)) @ (b + 1e-11 * np.eye(30)))).real
    expected = np.sum((x.mean(0) - y.mean(0)) ** 2) + np.trace(a + b) - 2 * root
    assert frechet_distance(x, y, error=error).value == pytest.approx(expected, rel=1e-5)


@given(st.data(), st.integers(1, 5), st.booleans())
def test_no_figure_is_ever_negative_complex_or_nan(data, width, identical):
    values = st.sampled_from([0.0, 1.0, -3e7, 1e-30]) | st.floats(-1e6, 1e6)
    sets = arrays(float, st.tuples(st.integers(2, 20), st.just(width)), elements=values)
    x = data.draw(sets)
    figures = compare_features(x, x if identical else data.draw(sets))
    for name, figure in figures.items():
        assert type(figure.value) is float and np.isfinite([figure.value, figure.stderr or 0]).all()
        assert figure.value >= 0 or name.startswith("kernel")
        assert figure.value <= 1 or name not in SHARES
    if identical:
        assert figures["frechet"].value <= 1e-7 * x.var(axis=0).sum() + 1e-100
        assert figures["precision"].value == figures["recall"].value == 1


@pytest.mark.slow
def test_error_bars_match_the_spread_over_fresh_draws(rng):
    """With 80 draws a deviation is known to 8%. Binomial errors would be a third too small."""
    runs = []
    for _ in range(80):
        x, y = rng.normal(0, 1, (150, 48)), rng.normal(0.15, 1.02, (150, 48))
        figures = compare_features(x, y, quick=True)
        figures |= {
            "frechet": frechet_distance(x, y),
            "inception": inception_score(2 * y[:, :5], 1),
        }
        runs.append([(figure.value, figure.stderr) for figure in figures.values()])
    values, errors = np.transpose(runs, (2, 0, 1))
    ratios = np.sqrt(np.mean(errors**2, axis=0)) / values.std(axis=0, ddof=1)
    assert ratios == pytest.approx(1.05, abs=0.27)


@pytest.mark.parametrize(("n", "m"), [(400, 400), (600, 150), (150, 600)])
def test_floors_are_what_a_perfect_generator_scores(rng, agrees, n, m):
    runs = [compare_features(rng.normal(size=(n, 12)), rng.normal(size=(m, 12))) for _ in range(10)]
    assert ("recall_floor" in runs[0]) == (m <= n)
    for name in ("frechet", "kernel", "density", "precision", *["recall"] * (m <= n)):
        assert agrees([run[name].value - run[f"{name}_floor"].value for run in runs], 0), name
    coverage = np.mean([run["coverage"].value for run in runs])
    assert coverage == pytest.approx(runs[0]["coverage_floor"].value, abs=0.04)


def test_extrapolation_removes_the_bias(rng, agrees):
    truth = 30 * (0.2**2 + 0.3**2)
    draws = [(rng.normal(0, 1, (150, 30)), rng.normal(0.2, 1.3, (150, 30))) for _ in range(12)]
    runs = [compare_features(*pair) for pair in draws]
    assert agrees([run["frechet_extrapolated"].value for run in runs], truth)
    assert not agrees([run["frechet"].value for run in runs], truth)


def test_a_dropped_class_shows_in_recall_and_not_in_precision(rng):
    labels = np.array(["a", "b", "c", ""])[kinds := rng.integers(4, size=600)]
    real = rng.normal(size=(600, 4)) + 20 * np.eye(4)[kinds]
    generated = rng.normal(size=(600, 4)) + 20 * np.eye(4)[rng.choice([0, 2], 600)]
    results = es.score(real, generated, labels=labels)
    assert results["precision"].value > 0.9 and 0.4 < results["recall"].value < 0.6
    assert results["coverage[b]"].value == 0 and results["coverage[a]"].value > 0.95
    assert "coverage[]" not in results
    assert any(note.startswith("Mode dropping") and "b (0%)" in note for note in results.warnings)


def test_the_inception_score_counts_clear_classes(rng):
    assert inception_score(np.zeros((50, 7))).value == pytest.approx(1)
    clear = 900 * np.eye(7)[np.arange(700) % 7]
    assert inception_score(clear, splits=1).value == pytest.approx(7)
    assert 6.5 < inception_score(clear).value < 7


@pytest.mark.parametrize(
    ("generated", "message"),
    [
        (np.zeros((9, 4)), "widths must agree"),
        (np.zeros((1, 3)), "n of 2 or more"),
        (np.array([[0, 0, 0], [0, np.nan, 0]]), "row 1"),
        (np.zeros((9, 3), complex), "real numbers"),
        (np.broadcast_to(0.0, (10**6, 3)), "the limit is 500,000"),
    ],
)
def test_bad_features_are_refused(generated, message):
    with pytest.raises(es.InputError, match=message):
        compare_features(np.zeros((9, 3)), generated)
