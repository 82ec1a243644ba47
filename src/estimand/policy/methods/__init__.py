"""The methods by name, and the parts that they are made of."""

import re

from estimand.errors import check_choice
from estimand.policy.methods.ascent import Ascent
from estimand.policy.methods.base import Method
from estimand.policy.methods.critics import Compatible, Gae
from estimand.policy.methods.episodic import Enac, Gpomdp, Reinforce
from estimand.policy.methods.evolution import CmaEs
from estimand.policy.methods.model import FitModel
from estimand.policy.methods.pathwise import Pathwise
from estimand.policy.methods.search import Ars, CrossEntropy, RandomSearch
from estimand.policy.methods.steps import Adam, Natural, Plain, TrustRegion
from estimand.policy.methods.vine import Vine

NAMED: dict[str, Method] = {
    "trpo": Ascent(Gae(), TrustRegion()),
    "vine": Ascent(Vine(), TrustRegion()),
    "natural": Ascent(Gae(), Natural()),
    "enac": Ascent(Enac(), Natural()),
    "actor-critic": Ascent(Compatible(), Adam()),
    "reinforce": Ascent(Reinforce(), Adam()),
    "gpomdp": Ascent(Gpomdp(), Adam()),
    "pathwise": Ascent(Pathwise(), Adam()),
    "random-search": RandomSearch(),
    "ars": Ars(),
    "cem": CrossEntropy(),
    "cma-es": CmaEs(),
    "fit-model": FitModel(),
}
SIGNALS = {
    kind.__name__.lower(): kind
    for kind in (Gae, Vine, Compatible, Enac, Reinforce, Gpomdp, Pathwise)
}
STEPS = {"plain": Plain, "adam": Adam, "natural": Natural, "trust-region": TrustRegion}


def find_method(method: str | Method) -> tuple[str, Method]:
    """Its name and its value. The name of a pairing is "signal+step"."""
    if isinstance(method, Method):
        own = _name(method)
        return next((name for name, x in NAMED.items() if _name(x) == own), own), method
    name = "".join(str(method).lower().replace("_", "-").split())
    signal, paired, step = name.partition("+")
    if not paired:
        check_choice("method", name, NAMED)
        return name, NAMED[name]
    check_choice("A signal", signal, SIGNALS)
    check_choice("A step", step, STEPS)
    return name, Ascent(SIGNALS[signal](), STEPS[step]())


def _name(method: Method) -> str:
    parts = [method.signal, method.step] if isinstance(method, Ascent) else [method]
    return "+".join(re.sub(r"\B([A-Z])", r"-\1", type(x).__name__).lower() for x in parts)


__all__ = [
    "Adam",
    "Ars",
    "Ascent",
    "CmaEs",
    "Compatible",
    "CrossEntropy",
    "Enac",
    "FitModel",
    "Gae",
    "Gpomdp",
    "Method",
    "Natural",
    "Pathwise",
    "Plain",
    "RandomSearch",
    "Reinforce",
    "TrustRegion",
    "Vine",
]
