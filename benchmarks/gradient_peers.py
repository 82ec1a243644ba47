"""Variance times time of an ELBO's gradient, against TraceGraph_ELBO in NumPyro and in Pyro.

python benchmarks/gradient_peers.py MNIST_FOLDER

Each contender runs in a fresh process, on the same parameters and data, a call at a time.
"""

import sys
import time
import warnings

import jax
import numpy as np
from belief_networks import (
    PRIOR,
    SHIFT,
    belief_network,
    belief_problem,
    encode,
    independent,
    independent_problem,
)
from common import describe_machine, header, in_fresh_process, row

import estimand as es
from estimand.gradients.estimators import DisARM, LeaveOneOut, MovingAverage, Score

WARM_UP, DRAWS, RUN = 100, 400, 10_000


def ours(theta, data, estimator):
    loss = es.expectation(independent if "logits" in theta else belief_network)
    theta, data = jax.device_put((theta, data))
    state = loss.init(theta, data, estimator) if isinstance(estimator, Score) else {}

    @jax.jit
    def step(theta, number, state, data):
        key = jax.random.key(number)
        return jax.grad(loss.with_state, has_aux=True)(theta, key, state, data, estimator)

    def gradient(number):
        nonlocal state
        found, state = step(theta, number, state, data)
        return jax.block_until_ready(found)

    return gradient


def model_and_guide(library, distributions, theta, data, **guide_options):
    """The same models in the language that NumPyro and Pyro share."""
    bernoulli = distributions.Bernoulli

    def model():
        with library.plate("data", len(data)):
            if "logits" in theta:
                z = library.sample("z", bernoulli(PRIOR))
                library.sample("x", distributions.Normal(SHIFT * z, 1.0), obs=data)
            else:
                z = library.sample("z", bernoulli(logits=theta["prior"]).to_event(1))
                logits = z @ theta["decoder"] + theta["decoder_bias"]
                library.sample("x", bernoulli(logits=logits).to_event(1), obs=data)

    def guide():
        with library.plate("data", len(data)):
            logits = theta["logits"] if "logits" in theta else encode(theta, data)
            library.sample("z", bernoulli(logits=logits).to_event(logits.ndim - 1), **guide_options)

    return model, guide


def with_numpyro(theta, data, particles):
    import numpyro

    numpyro.enable_validation(False)
    theta, data = jax.device_put((theta, data))

    @jax.jit
    @jax.grad
    def step(theta, number, data):
        programs = model_and_guide(numpyro, numpyro.distributions, theta, data)
        return numpyro.infer.TraceGraph_ELBO(particles).loss(jax.random.key(number), {}, *programs)

    return lambda number: jax.block_until_ready(step(theta, number, data))


def with_pyro(theta, data, baseline, particles=1):
    import pyro
    import torch

    warnings.simplefilter("ignore")
    pyro.enable_validation(False)
    pyro.set_rng_seed(0)
    theta = {name: torch.tensor(value, requires_grad=True) for name, value in theta.items()}
    options = {
        "infer": {"baseline": {"use_decaying_avg_baseline": baseline, "baseline_beta": 0.95}}
    }
    programs = model_and_guide(pyro, pyro.distributions, theta, torch.tensor(data), **options)
    elbo = pyro.infer.TraceGraph_ELBO(particles, max_plate_nesting=1, vectorize_particles=True)

    def gradient(number):
        _, surrogate = elbo._loss_and_surrogate_loss(*programs, (), {})
        return dict(zip(theta, torch.autograd.grad(surrogate, list(theta.values())), strict=True))

    return gradient


CONTENDERS = {
    "estimand, default": (ours, None),
    "estimand, LeaveOneOut(16)": (ours, LeaveOneOut(16)),
    "estimand, DisARM": (ours, DisARM()),
    "estimand, moving average": (ours, Score(MovingAverage(0.95))),
    "NumPyro": (with_numpyro, 1),
    "NumPyro, 4 particles": (with_numpyro, 4),
    "NumPyro, 16 particles": (with_numpyro, 16),
    "Pyro": (with_pyro, False),
    "Pyro, baseline": (with_pyro, True),
    "Pyro, baseline, 4 particles": (with_pyro, True, 4),
    "Pyro, baseline, 16 particles": (with_pyro, True, 16),
}


def measure(name, theta, data):
    make, *options = CONTENDERS[name]
    if make is with_pyro:
        import pyro  # noqa: F401  Imports are timed for no one.
    began = time.perf_counter()
    gradient = make(theta, data, *options)
    gradient(0)
    first = time.perf_counter() - began
    times = []
    for number in range(WARM_UP):
        began = time.perf_counter()
        gradient(number)
        times.append(time.perf_counter() - began)
    total = squares = 0
    for number in range(WARM_UP, WARM_UP + DRAWS):
        found = gradient(number)
        flat = np.concatenate([np.ravel(found[name]) for name in sorted(found)], dtype=np.float64)
        total, squares = total + flat, squares + flat**2
    mean = total / DRAWS
    return mean, np.sum(squares - DRAWS * mean**2) / (DRAWS - 1), np.median(times), first


def compare(title, theta, data):
    print(f"\n{title}\n")
    header("", "Variance", "ms", "Variance x ms", "First call, s", f"The same over {RUN:,} calls")
    reference = None
    for name in CONTENDERS:
        mean, variance, seconds, first = in_fresh_process(measure, name, theta, data)
        reference = reference or (mean, variance)
        distance = np.sum((mean - reference[0]) ** 2) / ((variance + reference[1]) / DRAWS)
        assert distance < 2, f"{name} estimates another gradient: {distance:.1f} times the noise."
        figures = variance, 1e3 * seconds, 1e3 * variance * seconds, first
        row(name, *(f"{x:.3g}" for x in (*figures, 1e3 * variance * (seconds + first / RUN))))


if __name__ == "__main__":
    describe_machine("numpyro", "pyro-ppl", "torch")
    compare("100 independent Bernoulli latents", *independent_problem())
    compare("Belief network, untrained", *belief_problem(sys.argv[1], 0))
    compare("Belief network, after 2,000 steps", *belief_problem(sys.argv[1], 2000))
