"""What each name that `--estimator` takes stands for."""

from collections.abc import Callable

import numpy as np
from jax import Array

from estimand.gradients import estimators
from estimand.gradients.estimators import Estimator, LearntBaseline, MovingAverage, Score
from estimand.networks.architectures import Dense, Shape

NAMED: dict[str, Estimator] = {
    "disarm": estimators.DisARM(),
    "enumerate": estimators.Enumerate(),
    "gumbel-softmax": estimators.GumbelSoftmax(),
    "leave-one-out": estimators.LeaveOneOut(2),
    "measure-valued": estimators.MeasureValued(),
    "rebar": estimators.Relax(width=0),
    "reinmax": estimators.ReinMax(),
    "relax": estimators.Relax(),
    "score": Score(MovingAverage()),
    "straight-through": estimators.StraightThrough(),
    "vimco": estimators.Vimco(),
}


def code_estimator(name: str, shape: Shape, seed: int) -> Callable[[Array], Estimator]:
    """From a batch of one image to the estimator for its code."""
    if name != "nvil":
        return lambda image: NAMED[name]
    network = Dense(64, 0, 0).encoder(np.random.default_rng(seed), shape, 1)
    return lambda image: Score(LearntBaseline(network, image))
