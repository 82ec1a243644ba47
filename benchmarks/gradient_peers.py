"""Variance times time of an ELBO's gradient, against TraceGraph_ELBO in NumPyro and in Pyro.

python benchmarks/gradient_peers.py MNIST_FOLDER

Each contender runs in a fresh process, on the same parameters and data, a call at a time.
The variance is for a given batch, summed over the parameters. REBAR tunes itself for the first 200
calls, and then on every tenth.
"""

import sys
import time
import warnings
from functools import partial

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
from estimand.gradients.estimators import DisARM, LeaveOneOut, Relax

WARM_UP, DRAWS, RUN = 400, 400, 10_000


def ours(theta, batches, estimator, learn_every=1):
    loss = es.expectation(independent if "logits" in theta else belief_network)
    theta, batches = jax.device_put((theta, list(batches)))
    state = loss.init(theta, batches[0], estimator) if isinstance(estimator, Relax) else {}

    @partial(jax.jit, static_argnums=4)
    def step(theta, number, state, data, learn):
        key = jax.random.key(number)
        found, learnt = jax.grad(loss.with_state, has_aux=True)(theta, key, state, data, estimator)
        return found, learnt if learn else state

    def gradient(number):
        nonlocal state
        learn = number % learn_every == 0 or 1 < number < WARM_UP // 2
        found, state = step(theta, number, state, batches[number % len(batches)], learn)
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


def with_numpyro(theta, batches, particles):
    import numpyro

    numpyro.enable_validation(False)
    theta, batches = jax.device_put((theta, list(batches)))

    @jax.jit
    @jax.grad
    def step(theta, number, data):
        programs = model_and_guide(numpyro, numpyro.distributions, theta, data)
        return numpyro.infer.TraceGraph_ELBO(particles).loss(jax.random.key(number), {}, *programs)

    return lambda number: jax.block_until_ready(step(theta, number, batches[number % len(batches)]))


def with_pyro(theta, batches, baseline, particles=1):
    import pyro
    import torch

    warnings.simplefilter("ignore")
    pyro.enable_validation(False)
    pyro.set_rng_seed(0)
    theta = {name: torch.tensor(value, requires_grad=True) for name, value in theta.items()}
    options = {
        "infer": {"baseline": {"use_decaying_avg_baseline": baseline, "baseline_beta": 0.95}}
    }
    batches = torch.tensor(batches)
    elbo = pyro.infer.TraceGraph_ELBO(particles, max_plate_nesting=1, vectorize_particles=True)

    def gradient(number):
        data = batches[number % len(batches)]
        programs = model_and_guide(pyro, pyro.distributions, theta, data, **options)
        _, surrogate = elbo._loss_and_surrogate_loss(*programs, (), {})
        return dict(zip(theta, torch.autograd.grad(surrogate, list(theta.values())), strict=True))

    return gradient


CONTENDERS = {
    "estimand, default": (ours, None),
    "estimand, LeaveOneOut(4)": (ours, LeaveOneOut(4)),
    "estimand, DisARM": (ours, DisARM()),
    "estimand, REBAR": (ours, Relax(width=0, learning_rate=0.02), 10),
    "NumPyro": (with_numpyro, 1),
    "NumPyro, 16 particles": (with_numpyro, 16),
    "Pyro": (with_pyro, False),
    "Pyro, baseline": (with_pyro, True),
    "Pyro, baseline, 16 particles": (with_pyro, True, 16),
}


def measure(name, theta, batches):
    make, *options = CONTENDERS[name]
    if make is with_pyro:
        import pyro  # noqa: F401  Imports are timed for no one.
    began = time.perf_counter()
    gradient = make(theta, batches, *options)
    gradient(0), gradient(1)
    first, times = time.perf_counter() - began, []
    for start in range(0, WARM_UP, 10):
        began = time.perf_counter()
        for number in range(start, start + 10):
            gradient(number)
        times.append((time.perf_counter() - began) / 10)

    totals, squares, each = [0] * len(batches), 0, DRAWS // len(batches)
    for number in range(WARM_UP, WARM_UP + DRAWS):
        found = gradient(number)
        flat = np.concatenate([np.ravel(found[name]) for name in sorted(found)], dtype=np.float64)
        totals[number % len(batches)] += flat
        squares += np.sum(flat**2)
    variance = max(0, squares - np.sum(np.square(totals)) / each) / (DRAWS - len(batches))
    return sum(totals) / DRAWS, variance, np.median(times[len(times) // 2 :]), first


def compare(title, theta, batches):
    print(f"\n{title}\n")
    header("", "Variance", "ms", "Variance x ms", "Start-up, s", f"With start-up, {RUN:,} calls")
    reference = None
    for name in CONTENDERS:
        mean, variance, seconds, first = in_fresh_process(measure, name, theta, batches)
        reference = reference or (mean, variance)
        noise = (variance + reference[1]) / DRAWS + 1e-9
        assert np.sum((mean - reference[0]) ** 2) < 4 * noise, f"{name} finds another gradient."
        figures = variance, 1e3 * seconds, 1e3 * variance * seconds, first
        row(name, *(f"{x:.3g}" for x in (*figures, 1e3 * variance * (seconds + first / RUN))))


if __name__ == "__main__":
    describe_machine("numpyro", "pyro-ppl", "torch")
    theta, data = independent_problem()
    compare("100 independent Bernoulli latents", theta, data[None])
    theta, batches = belief_problem(sys.argv[1], 2000)
    compare("Belief network, going through 20 batches", theta, batches[:20])
    compare("Belief network, on one batch", theta, batches[:1])
    compare(
        "Untrained belief network, on one batch", belief_problem(sys.argv[1], 0)[0], batches[:1]
    )
