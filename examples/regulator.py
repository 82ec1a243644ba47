"""Recht (2019), tested: policy gradients against random search and a fitted model, on LQR.

python examples/regulator.py [picture.png]
"""

import sys
from functools import partial

import numpy as np
from matplotlib.figure import Figure

import estimand as es
from estimand.policy import Linear, Lqr
from estimand.policy.methods import Adam, Ascent, FitModel, Pathwise, Plain, RandomSearch, Reinforce

FORM = Linear(noise=0.1, learn_noise=False, normalise=False)
METHODS = {  # With Adam, and for random search, the settings are Recht's.
    "reinforce, step 0.0003": Ascent(Reinforce(8), Plain(0.0003)),
    "reinforce, step 0.001": Ascent(Reinforce(8), Plain(0.001)),
    "reinforce, step 0.003": Ascent(Reinforce(8), Plain(0.003)),
    "reinforce with Adam": Ascent(Reinforce(8), Adam(0.05)),
    "random-search": RandomSearch(learning_rate=0.05, spread=0.04, directions=4),
}


def learning(axes, rollouts, seeds):
    """The rollouts that each method needs to come within 5% of the best cost."""
    task, needed = Lqr(), {}
    compare = partial(es.policy.compare, task, seeds=seeds, policy=FORM, progress=False)
    brief = compare({"fitted model": FitModel(episodes=1)}, steps=10 * 20, points=20)
    long = compare(METHODS, steps=10 * rollouts, points=rollouts // 40)
    for name, found in ({"fitted model": brief} | dict.fromkeys(METHODS, long)).items():
        curves = found.curves[name]
        spent, costs = found.steps[1:] / 10, np.median(-curves, axis=0)[1:]
        axes.plot(spent, costs, label=name)
        needed[name] = min(spent[costs < -1.05 * task.optimal_return()], default=np.inf)
        failed = np.sum(curves[:, -1] < curves[:, 0])
        print(f"{name}: {needed[name]:,.0f} rollouts; {failed} of {seeds} seeds ended worse")
    axes.set(xlabel="Rollouts", ylabel="Median cost", xscale="log", ylim=(2, 11))
    return needed


def noise(axes, dimensions, repeats):
    """How the noise in a gradient from 8 rollouts grows, over the size of the exact one."""
    slopes = {}
    for signal in (Reinforce(8), Pathwise(8)):
        ratios = []
        for size in dimensions:
            task = Lqr(0.5 * np.eye(size), np.eye(size), 1, 1, start=0, spread=1)
            # One plain step of length 1 from zero weights is the gradient itself.
            method = {"one": Ascent(signal, Plain(1.0))}
            found = es.policy.compare(task, method, steps=80, seeds=repeats, points=1, policy=FORM)
            gradients = np.array([x.actor.weights["weight"] for x in found.policies["one"]])
            exact = (
                task.exact_return(-1e-4 * np.eye(size)) - task.exact_return(np.zeros((size, size)))
            ) / 1e-4
            ratios.append(np.sqrt(gradients.var(axis=0, ddof=1).sum() * size) / abs(exact))
        name = type(signal).__name__.lower()
        slopes[name] = np.polyfit(np.log(dimensions), np.log(ratios), 1)[0]
        print(f"{name}: noise over signal {np.round(ratios, 1)}, as dimension^{slopes[name]:.2f}")
        axes.loglog(dimensions, ratios, marker="o", label=name)
    axes.set(xlabel="States, and as many actions", ylabel="Gradient noise over signal")
    axes.set_xticks(dimensions, dimensions)
    axes.set_xticks([], minor=True)
    return slopes


def main(picture="regulator.png", rollouts=6000, seeds=20, dimensions=(2, 4, 8, 16, 32)):
    figure = Figure((10, 3.4), layout="constrained")
    left, right = figure.subplots(1, 2)
    found = learning(left, rollouts, seeds), noise(right, dimensions, 5 * seeds)
    left.legend(fontsize=8), right.legend()
    figure.savefig(picture, dpi=100)
    return found


if __name__ == "__main__":
    main(*sys.argv[1:])
