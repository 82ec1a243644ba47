"""What each way of lowering a gradient's variance is worth, on one problem.

    python examples/variance_reductions.py [picture.png]

Each of 16 examples has six switches, set at random by a linear policy. Its cost is the squared
error of the weights that are switched on, against a target of its own.
"""

import sys

import equinox as eqx
import jax
import jax.numpy as jnp

import estimand as es
from estimand.gradients.estimators import (
    ControlVariate,
    DisARM,
    Enumerate,
    LearntBaseline,
    LeaveOneOut,
    MeasureValued,
    MovingAverage,
    Relax,
    Score,
)

keys = jax.random.split(jax.random.key(0), 3)
FEATURES, POLICY = jax.random.normal(keys[0], (16, 3)), 0.3 * jax.random.normal(keys[1], (3, 6))
WEIGHTS, CRITIC = jnp.linspace(0.2, 1.2, 6), eqx.nn.MLP(3, 1, 16, 1, key=keys[2])


def error(switches, features):
    return (switches @ WEIGHTS - 6 - 2 * features[0]) ** 2


def whole_batch(g, policy):
    """One site and one cost, so each draw is credited with every example's error."""
    switches = g.sample("switches", es.distributions.Bernoulli(logits=FEATURES @ policy), Score())
    g.cost("error", jax.vmap(error)(switches, FEATURES))


def each_example(estimator):
    def program(g, policy):
        def example(g, features):
            choice = es.distributions.Bernoulli(logits=features @ policy)
            g.cost("error", error(g.sample("switches", choice, estimator(features)), features))

        g.map("examples", example, FEATURES)

    return program


PROGRAMS = {
    "Score, whole batch": whole_batch,
    "Score, in g.map": each_example(lambda x: Score()),
    "+ moving average": each_example(lambda x: Score(MovingAverage())),
    "+ learnt baseline": each_example(lambda x: Score(LearntBaseline(CRITIC, x))),
    "+ control variate": each_example(lambda x: Score(ControlVariate(lambda z: error(z, x)))),
    "LeaveOneOut(4)": each_example(lambda x: LeaveOneOut(4)),
    "DisARM": each_example(lambda x: DisARM()),
    "Relax": each_example(lambda x: Relax()),
    "MeasureValued": each_example(lambda x: MeasureValued()),
    "Enumerate": each_example(lambda x: Enumerate()),
}


def main(picture="variance_reductions.png", names=tuple(PROGRAMS)):
    exact = jax.jit(jax.grad(es.expectation(PROGRAMS["Enumerate"])))(POLICY, keys[0])
    rows = {}
    for name in names:  # None leaves a program's own estimators in place.
        rows |= es.compare_estimators(PROGRAMS[name], POLICY, {name: None}, exact=exact)
    comparison = es.Comparison(rows, exact)
    print(comparison)
    comparison.plot(picture)
    return comparison


if __name__ == "__main__":
    main(*sys.argv[1:])
