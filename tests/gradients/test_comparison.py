import runpy
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import pytest
from PIL import Image

import estimand as es
from estimand.distributions import Bernoulli, Normal
from estimand.gradients.estimators import DisARM, Enumerate, Pathwise, Score, StraightThrough

EXAMPLES = Path(__file__).parents[2] / "examples"


def coin(g, theta, target=0.45):
    g.cost("loss", (g.sample("z", Bernoulli(logits=theta)) - target) ** 2)


def test_bias_and_variance_match_their_closed_forms(tmp_path):
    estimators = {"score": Score(), "$exact$": Enumerate(), "through": StraightThrough()}
    found = es.compare_estimators(coin, 0.0, estimators, args=[0.2], draws=20_000)
    assert found.exact == pytest.approx(0.15)
    score = found["score"]  # Its gradient is 0.32 or -0.02.
    assert abs(score.variance.value - 0.17**2) < 4.5 * score.variance.stderr
    assert score.bias.stderr == pytest.approx(0.17 / 20_000**0.5, rel=0.01)
    assert score.bias.value < 4.5 * score.bias.stderr
    assert found["$exact$"].variance.value == pytest.approx(0, abs=1e-12)
    assert (found.best, found["through"].unbiased) == ("$exact$", False)
    assert [line.split()[0] for line in str(found).splitlines()] == ["Estimator", *estimators]
    assert len(found.plot(tmp_path / "plot.png").axes) == 4
    assert Image.open(tmp_path / "plot.png").format == "PNG"


def test_a_bias_shows():
    (row,) = es.compare_estimators(coin, 1.0, [StraightThrough()]).values()
    on = jax.nn.sigmoid(1.0)
    assert abs(row.bias.value - on * (1 - on) * (2 * on - 1)) < 4.5 * row.bias.stderr


def test_the_best_is_never_one_that_fails():
    def program(g, theta):
        g.cost("root", jnp.sqrt(jnp.maximum(g.sample("x", Normal(theta, 1.0)), 0)))

    def step(g, theta):
        g.cost("step", g.sample("x", Normal(theta, 1.0)) > 0)

    assert (
        es.compare_estimators(program, 0.0, [Pathwise(), Score(0.5)]).best == "Score(baseline=0.5)"
    )
    assert es.compare_estimators(step, 0.0, [Pathwise(), Score()], exact=0.3989).best == "Score()"


def test_by_default_it_tries_all_that_suit_a_model_with_modules_for_parameters():
    def program(g, network, x):
        g.cost("loss", g.sample("x", Normal(network(x), 1.0)) ** 2)

    network = eqx.nn.MLP(2, 1, 3, 1, key=jax.random.key(0))
    found = es.compare_estimators(program, network, args=[jnp.ones(2)], draws=200)
    scores = ["Score()", "Score(baseline=MovingAverage())", "LeaveOneOut()"]
    assert list(found) == ["as written", *scores, "MeasureValued()"]
    assert found.exact is None
    assert found["as written"].bias is None
    assert found["as written"].mean.layers[0].weight.shape == (3, 2)
    assert len(found.plot().axes) == 3


def test_only_the_chosen_sites_change_and_refusals_are_listed():
    def program(g, theta):
        g.cost("first", g.sample("a", Bernoulli(logits=theta), Enumerate()))
        g.cost("second", 0 * jnp.arange(2.0)[g.sample("b", Bernoulli(logits=theta))])

    estimators = {"score": Score(), "through": StraightThrough()}
    found = es.compare_estimators(program, 0.0, estimators, sites=["b"], draws=40)
    assert found["score"].variance.value == pytest.approx(0, abs=1e-12)
    assert "Skipped through" in str(found)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"theta": 1}, "must hold floats"),
        ({"draws": 5}, "draws must be"),
        ({"sites": ["y"]}, r"sites are \['z'\]"),
        ({"estimators": [Score]}, "must be a list"),
        ({"args": jnp.ones(1)}, "must be a tuple"),
        ({"exact": jnp.ones(2)}, "shaped as theta"),
        ({"program": lambda g, t: g.sample("x", Normal(t)), "estimators": [DisARM()]}, "no site"),
    ],
)
def test_mistakes_are_explained(options, message):
    with pytest.raises(es.EstimandError, match=message):
        es.compare_estimators(**{"program": coin, "theta": 0.0} | options)


def test_the_example_of_growing_dimension_matches_theory(tmp_path):
    main = runpy.run_path(f"{EXAMPLES}/score_against_pathwise.py")["main"]
    variances = main(tmp_path / "picture.png", dimensions=(100,))
    assert variances["Pathwise"] == pytest.approx([4], rel=0.02)
    # The cost has a mean of 200 and a variance of 600.
    assert variances["Score"] == pytest.approx([200**2 + 600 + 4 * 200], rel=0.03)
    assert variances["Score, moving average"] == pytest.approx([650], rel=0.05)


def test_each_reduction_in_the_example_lowers_the_variance(tmp_path):
    example = runpy.run_path(f"{EXAMPLES}/variance_reductions.py")
    rows = example["main"](tmp_path / "picture.png", list(example["PROGRAMS"])[:5]).values()
    variances = [row.variance.value for row in rows]
    assert variances == sorted(variances, reverse=True)
    assert all(row.bias.value < 3 * row.bias.stderr for row in rows)
