import csv
import json
import runpy
import shutil
from collections import OrderedDict
from functools import partial
from pathlib import Path
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import estimand as es
from estimand.policy import Box, Lqr, methods
from estimand.storage import write_arrays

train = partial(es.policy.train, progress=False)
compare = partial(es.policy.compare, progress=False)
STORED = Path(__file__).with_name("stored")


def test_the_default_balances_a_pole_and_says_so(tmp_path):
    policy = train("CartPole-v1", steps=30_000, out=tmp_path / "run")
    assert policy.results["return"].value > 475 > 50 > policy.results["untrained_return"].value
    assert 29_000 < policy.results["steps"].value <= 30_000
    assert max(point["kl"] for point in policy.history.points) <= policy.recipe.settings["max_kl"]
    assert "reaches the 475" in (tmp_path / "run" / "report.html").read_text()
    reopened = es.load(tmp_path / "run")
    assert reopened.results == policy.results
    assert reopened.act([[0, 0, -0.1, -1], [0, 0, 0.1, 1]]).tolist() == [0, 1]
    for bad, message in (([1, 2], r"shape \(4,\)"), ([np.nan] * 4, "NaN")):
        with pytest.raises(es.InputError, match=message):
            reopened.act(bad)


QUICK = {"enac", "ars", "fit-model"}


@pytest.mark.parametrize(
    "method",
    [
        pytest.param(name, marks=[] if name in QUICK else [pytest.mark.slow])
        for name in [*methods.NAMED, "gpomdp+trust-region"]
    ],
)
def test_every_method_nears_riccatis_optimum(method):
    results = train("lqr", method, steps=50_000).results
    assert results["untrained_return"].value < -9.9
    assert results["return"].value > 1.08 * results["optimal_return"].value


@pytest.mark.parametrize("method", ["gpomdp", "cma-es"])
def test_resuming_is_exact(method, tmp_path):
    def write_and_copy(path, arrays, record):
        write_arrays(path, arrays, record)
        if record["updates"] >= 3 and not (tmp_path / "cut").exists():
            shutil.copytree(path.parent, tmp_path / "cut")

    with mock.patch.multiple(
        "estimand.policy.loop", write_arrays=write_and_copy, CHECKPOINT_SECONDS=0
    ):
        whole = train("lqr", method, steps=1000, seed=3, out=tmp_path / "whole", evaluate=False)
    with pytest.raises(es.InputError, match="has not finished"):
        es.load(tmp_path / "cut")
    with pytest.raises(es.InputError, match="never overwritten"):
        train("lqr", out=tmp_path / "cut")
    for change in ({"steps": 2000}, {"method": "ars"}, {"horizon": 5}, {"policy": "neural"}):
        with pytest.raises(es.InputError, match="The run began with"):
            train("lqr", out=tmp_path / "cut", resume=True, **change)
    resumed = train("lqr", out=tmp_path / "cut", resume=True, evaluate=False)
    np.testing.assert_array_equal(resumed.actor.weights["weight"], whole.actor.weights["weight"])
    assert resumed.history.points == whole.history.points


class Faulty(es.policy.Environment):
    """The best action is 1. A `share` of the rewards are NaN."""

    actions, horizon = Box((1,)), 1

    def __init__(self, share):
        self.share = share

    def reset(self, key):
        return jnp.ones(1)

    def step(self, state, action, key):
        fault = jax.random.uniform(key) < self.share
        return state, jnp.where(fault, jnp.nan, -((action[0] - 1) ** 2)), True


@pytest.mark.parametrize("kind", [dict, OrderedDict])
def test_acting_reads_a_dict_in_the_order_that_training_did(kind):
    task = type("Named", (Faulty,), {"observe": lambda self, x: kind(z=x, a=7 * x)})(0)
    policy = train(task, "ars", steps=50, evaluate=False)
    seen = policy.recipe.agent.observations.flatten({"a": [7], "z": [1]})
    np.testing.assert_array_equal(seen, policy.actor.scaling.mean)


def test_updates_that_are_not_finite_are_rejected_and_counted():
    form = es.policy.Linear(normalise=False)
    policy = train(Faulty(0.05), "gpomdp", policy=form, steps=2000, episodes=8, evaluate=False)
    assert 50 < policy.history.broken == policy.history.rejected < 120  # 34% of 250.
    assert policy.act([1]) == pytest.approx(1, abs=0.1)
    with pytest.raises(es.DivergedError, match="return of gpomdp's policy is not finite"):
        policy.evaluate(Faulty(1))
    assert "were not finite" in policy.evaluate(Faulty(0)).warnings[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "ppo"}, "method must be one of trpo"),
        ({"method": "gae+sgd"}, "A step must be one of"),
        ({"steps": 0}, "steps must be a whole number"),
        ({"discount": 1.5}, "at most 1"),
        ({"learning_rate": 0.1}, "trpo has the settings"),
        ({"method": "pathwise"}, "pathwise needs Box actions"),
        ({"method": "fit-model"}, "needs an Lqr"),
        ({"policy": "primitive"}, "needs a goal and a duration"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(arguments, message, tmp_path):
    with pytest.raises(es.InputError, match=message):
        train("CartPole-v1", out=tmp_path / "run", **arguments)
    assert not (tmp_path / "run").exists()


def test_a_comparison_is_fair_and_reopens(tmp_path):
    out, asked = tmp_path / "all", {"=model<b>": "fit-model"}
    found = compare("lqr", asked, steps=400, seeds=4, points=4, out=out)
    assert list(found.curves) == ["=model<b>", "random-search"]
    assert "=model<b> beats random-search" in found.verdict[1]
    assert found.results["return"].value == pytest.approx(Lqr().optimal_return(), rel=0.01)
    assert len({curves[0, 0] for curves in found.curves.values()}) == 1  # The same episodes.
    alone = train("lqr", "random-search", steps=400, seed=2)
    assert found.curves["random-search"][2, -1] == pytest.approx(
        alone.results["return"].value, 1e-4
    )
    rows = list(csv.DictReader((out / "returns.csv").open()))
    assert len(rows) == 2 * 4 * 5 and rows[0]["method"] == "'=model<b>"
    assert "=model&lt;b&gt;" in (out / "report.html").read_text()
    assert es.load(out).results == found.results
    with mock.patch("estimand.policy.comparing.run_loop", side_effect=AssertionError):
        compare("lqr", asked, steps=400, seeds=4, points=4, out=out, resume=True)
    with pytest.raises(es.InputError, match="steps 400, and cannot go on with 500"):
        compare("lqr", asked, steps=500, seeds=4, points=4, out=out, resume=True)


@pytest.mark.parametrize("name", ["1-neural", "1-primitive", "1-comparison"])
def test_stored_policies_still_open_and_act_alike(name):
    found, expected = es.load(STORED / name), json.loads((STORED / f"{name}.json").read_text())
    policy = found.policies["ars"][1] if name == "1-comparison" else found
    np.testing.assert_allclose(policy.act(expected["observations"]), expected["actions"], 1e-4)
    assert found.results["return"].value == pytest.approx(expected["return"])
    assert found.verdict


@pytest.mark.slow
def test_the_examples_run_at_a_small_size(tmp_path):
    def main(name, *arguments):
        path = Path(__file__).parents[2] / "examples" / f"{name}.py"
        return runpy.run_path(str(path))["main"](tmp_path / f"{name}.png", *arguments)

    needed, slopes = main("regulator", 400, 4, (2, 16))
    assert needed["fitted model"] < 10 and slopes["reinforce"] > slopes["pathwise"]
    assert main("motor_primitives", 800, 2, 1, ["batting"])["batting", "enac"] <= 800
