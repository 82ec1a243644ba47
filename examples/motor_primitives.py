"""Peters and Schaal (2008), tested: does the natural gradient need a tenth of the rollouts?

    python examples/motor_primitives.py [picture.png]

Each method gets the best of four step sizes, and is then run again on new seeds. The dotted
line is where the better plain gradient ends, with all of its rollouts.
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import estimand as es
from estimand.policy.methods import Adam, Ascent, Enac, Gpomdp, Natural, Plain, Reinforce

EPISODES, HORIZON = 16, 50
METHODS = {
    "enac": (Enac(EPISODES), Natural, [0.1, 0.3, 1, 3]),
    "reinforce": (Reinforce(EPISODES), Plain, [1e-4, 3e-4, 1e-3, 3e-3]),
    "gpomdp": (Gpomdp(EPISODES), Plain, [1e-4, 3e-4, 1e-3, 3e-3]),
    "gpomdp with Adam": (Gpomdp(EPISODES), Adam, [0.03, 0.1, 0.3, 1]),
}
TASKS = {"least-command": 1, "via-point": 1, "batting": 10}  # Plain steps must suit the rewards.


def compared(task, rollouts, seeds, sizes):
    def method(name, size):
        signal, step, _ = METHODS[name]
        return Ascent(signal, step(size * (TASKS[task] if step is Plain else 1)))

    budget = {"steps": rollouts * HORIZON, "seeds": seeds, "points": 100, "progress": False}
    tried = {f"{name} {x}": method(name, x) for name in METHODS for x in METHODS[name][2][:sizes]}
    trial = es.policy.compare(task, tried, **budget | {"seeds": 3, "seed": 100, "points": 5}).bands
    best = {
        name: max(
            own[:sizes], key=lambda size, name=name: trial[f"{name} {size}"].middle[1:].mean()
        )
        for name, (_, _, own) in METHODS.items()
    }
    return es.policy.compare(task, {x: method(x, best[x]) for x in best}, **budget), best


def main(picture="motor_primitives.png", rollouts=8000, seeds=10, sizes=4, tasks=tuple(TASKS)):
    figure, needed = Figure((10, 3.2), layout="constrained"), {}
    for axes, task in zip(figure.subplots(1, len(tasks), squeeze=False)[0], tasks, strict=True):
        found, best = compared(task, rollouts, seeds, sizes)
        spent = found.steps / HORIZON
        goal = max(found.bands[name].middle[-1] for name in ("reinforce", "gpomdp"))
        for name, band in found.bands.items():
            axes.plot(spent[1:], band.middle[1:], label=name)
            axes.fill_between(spent[1:], band.low[1:], band.high[1:], alpha=0.2)
            needed[task, name] = min(spent[band.middle >= goal], default=np.inf)
            print(
                f"{task}, {name} (step {best.get(name)}): from {band.middle[0]:.1f} to "
                f"{band.middle[-1]:.1f}, past {goal:.1f} at {needed[task, name]:,.0f} rollouts"
            )
        axes.axhline(goal, color="grey", linestyle=":")
        axes.set(title=task, xlabel="Rollouts", xscale="log")
        axes.set_ylim(bottom=band.middle[0])
    figure.axes[0].set_ylabel("Return")
    figure.axes[0].legend()
    figure.savefig(picture, dpi=100)
    return needed


if __name__ == "__main__":
    main(*sys.argv[1:])
