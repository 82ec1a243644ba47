"""How the gradient gets past a random draw. An estimator is a value, chosen for each site."""

from estimand.gradients.estimators.base import Draw, Estimator, Lesson, gradient_only
from estimand.gradients.estimators.baselines import ControlVariate, LearntBaseline, MovingAverage
from estimand.gradients.estimators.biased import GumbelSoftmax, ReinMax, StraightThrough
from estimand.gradients.estimators.disarm import DisARM
from estimand.gradients.estimators.enumeration import Enumerate
from estimand.gradients.estimators.measure_valued import MeasureValued
from estimand.gradients.estimators.pathwise import Pathwise
from estimand.gradients.estimators.relax import Relax
from estimand.gradients.estimators.score import LeaveOneOut, Score, Vimco

__all__ = [
    "ControlVariate",
    "DisARM",
    "Draw",
    "Enumerate",
    "Estimator",
    "GumbelSoftmax",
    "LearntBaseline",
    "LeaveOneOut",
    "Lesson",
    "MeasureValued",
    "MovingAverage",
    "Pathwise",
    "ReinMax",
    "Relax",
    "Score",
    "StraightThrough",
    "Vimco",
    "gradient_only",
]
