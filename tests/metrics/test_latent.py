import numpy as np
import pytest
from scipy.stats import norm, special_ortho_group
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import mutual_info_score, roc_auc_score
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from estimand.metrics.latent import information, interventions, prediction
from estimand.metrics.latent.boosting import boost
from estimand.metrics.latent.clustering import cluster_scores
from estimand.metrics.latent.probes import Rows, class_probes, value_probes
from estimand.metrics.latent.sampling import split, with_errors
from estimand.metrics.latent.separation import dithered, separated_groups
from estimand.metrics.latent.validation import choices, validation_curves

RNG = np.random.default_rng(0)
FACTORS = RNG.integers(2, size=(1500, 4))
HADAMARD = np.array([[1, 1, 1, 1], [1, -1, 1, -1], [1, 1, -1, -1], [1, -1, -1, 1]])
ALIGNED = 4.0 * FACTORS - 2
CODES = {
    "aligned": ALIGNED,
    "permuted": ALIGNED[:, [2, 0, 3, 1]] * [1, -3, 2, 1] + 1,
    "rotated": ALIGNED @ HADAMARD / 2,
    "duplicated": np.hstack([ALIGNED, ALIGNED]),
    "noise": RNG.normal(size=(1500, 4)),
}
# A pair is a range, where there is no closed form.
KNOWN = {
    "mig": (1, 1, 0, 0, 0),
    "modularity": (1, 1, (0, 0.4), 1, (0, 0.8)),
    "dci_disentanglement": (1, 1, (0, 0.1), 1, 0),
    "dci_completeness": (1, 1, (0, 0.1), 2 / 3, 0),
    "dci_informativeness": (1, 1, 1, 1, 0.5),
    "sap": (0.5, 0.5, 0, 0, 0),
    "sap_r2": (1, 1, 0, 0, 0),
    "explicitness": (1, 1, 1, 1, 0.5),
    "irs": (1, 1, 0.25, 1, (0, 0.35)),
    "beta_vae_score": (1, 1, (0.2, 0.7), 1, (0.15, 0.35)),
    "factor_vae_score": (1, 1, (0.15, 0.6), 1, (0.1, 0.4)),
}


@pytest.fixture(autouse=True)
def one_thread():
    with threadpool_limits(1):
        yield


def halves(codes, truth):
    return map(Rows, split(codes), split(truth))


@pytest.mark.parametrize("kind", CODES)
def test_each_score_gives_the_known_answer(kind, rng):
    codes = CODES[kind]
    found = information.information_scores(codes, FACTORS) | prediction.dci_scores(
        codes, FACTORS, 0
    )
    found |= {
        "sap": prediction.sap(codes, FACTORS, found["information"], 0).value,
        "sap_r2": prediction.sap_r2(codes, FACTORS),
        "explicitness": prediction.explicitness(codes, FACTORS),
        "irs": interventions.irs(codes, FACTORS),
        "beta_vae_score": interventions.beta_vae_score(codes, FACTORS, rng),
        "factor_vae_score": interventions.factor_vae_score(codes, FACTORS, rng),
    }
    for name, answers in KNOWN.items():
        answer = answers[list(CODES).index(kind)]
        low, high = answer if isinstance(answer, tuple) else (answer - 0.04, answer + 0.04)
        assert low <= found[name] <= high, name


def test_the_parts_agree_with_scikit_learn(rng):
    factors = rng.integers((2, 4), size=(900, 2))
    codes = factors @ rng.normal(size=(2, 4)) + 0.5 * rng.normal(size=(900, 4))
    (train, test), areas = split(codes), []
    for column, (known, truth) in enumerate(map(split, factors.T)):
        peer = GradientBoostingClassifier(random_state=0).fit(train, known)
        importances, guesses = boost(codes, known, rng)
        np.testing.assert_allclose(importances, peer.feature_importances_, atol=0.03)
        assert np.mean(guesses[600:] == peer.predict(test)) > 0.9
        bins = np.digitize(codes[:, 1], np.histogram(codes[:, 1], 20)[1][:-1])
        own = information.mutual_information(codes, factors)[1, column]
        assert own == pytest.approx(mutual_info_score(factors[:, column], bins))
        scale = StandardScaler().fit(train).transform
        chances = LogisticRegression().fit(scale(train), known).predict_proba(scale(test))
        areas.append(roc_auc_score(np.eye(truth.max() + 1)[truth], chances))
    assert prediction.explicitness(codes, factors) == pytest.approx(np.mean(areas))


def test_total_correlation_is_unbiased_on_few_rows(rng, agrees):
    mixing = np.linalg.cholesky(np.eye(6) / 2 + 0.5)
    draws = [information.total_correlation(x @ mixing.T) for x in rng.normal(size=(400, 30, 6))]
    assert agrees(draws, -np.log(np.diag(mixing)).sum())


@pytest.mark.parametrize("count", [300, 12_000])
def test_an_error_is_the_spread_over_fresh_rows(count, rng):
    def error(values):
        return with_errors(lambda rows: {"": np.median(values[rows])}, count, 0)[""].stderr

    errors = np.array([error(values) for values in rng.normal(size=(60, count))])
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(np.sqrt(np.pi / 2 / count), rel=0.2)


def test_probes_and_clusters_reach_the_bayes_rate_and_no_more(rng):
    classes = rng.integers(2, size=3000)
    codes = rng.normal(size=(3000, 2)) + np.outer(classes, [3, 0])
    found = class_probes(*halves(codes, classes), 0, curve=True)
    found |= cluster_scores(*halves(codes, classes), 0)
    for name in ("probe_accuracy", "probe_accuracy_1000", "cluster_accuracy", "mixture_accuracy"):
        assert abs(found[name].value - norm.cdf(1.5)) < 3 * found[name].stderr, name
    assert found["ari"].value == pytest.approx((2 * norm.cdf(1.5) - 1) ** 2, abs=0.06)
    assert 0.7 < found["probe_accuracy_10"].value < found["probe_accuracy_100"].value
    explained = value_probes(*halves(codes, codes[:, 1] + rng.normal(size=3000)))["probe_r2"]
    assert abs(explained.value - 0.5) < 3 * explained.stderr < 0.1
    # Wide noise can be fitted perfectly, so any leak from the test rows would show.
    noise = class_probes(*halves(rng.normal(size=(600, 500)), classes[:600]), 0, curve=False)
    assert all(abs(figure.value - 0.5) < 3 * figure.stderr for figure in noise.values())


@pytest.mark.parametrize(("count", "width"), [(2, 20), (5, 2), (12, 3)])
def test_separated_clusters_are_counted(count, width, rng):
    means = np.zeros((count, width))
    means[:, :2] = 9 * np.transpose(np.divmod(np.arange(count), 3))
    points = np.repeat(means, rng.integers(30, 90, count), axis=0)
    points += rng.normal(size=points.shape) * rng.uniform(0.4, 1.2, width)
    assert (
        separated_groups(points @ special_ortho_group.rvs(width, random_state=0), 0).value == count
    )


@pytest.mark.parametrize("kind", ["normal", "uniform", "exponential"])
@pytest.mark.parametrize("width", [1, 2, 12])
def test_noise_is_one_cluster(kind, width, rng):
    assert separated_groups(getattr(rng, kind)(size=(500, width)), 0).value == 1


def test_clusters_are_found_in_bits_behind_a_wide_column_and_in_few_rows(rng):
    bits = np.tile(rng.integers(2, size=(4, 32)), (150, 1)) ^ (rng.random((600, 32)) < 0.05)
    hidden = (np.tile(12 * np.eye(3, 4), (150, 1)) + rng.normal(size=(450, 4))) * [1, 1, 1, 200]
    few = np.tile(20 * np.eye(5), (8, 1)) + rng.normal(size=(40, 5))
    assert [separated_groups(dithered(x, 0), 0).value for x in (bits, hidden, few)] == [4, 3, 5]


def test_the_four_measures_find_four_equal_clusters(rng):
    points = np.repeat(12 * np.eye(4), 60, axis=0) + rng.normal(size=(240, 4))
    curves = validation_curves(points, 6, 0)
    assert choices(curves) == dict.fromkeys(("stability", "capacity", "gap", "silhouette"), 4)
    assert curves["instability"][4].value == 0
    assert curves["capacity"][4].value == pytest.approx(2, abs=0.03)
