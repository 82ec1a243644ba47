"""Three large models, beside NumPyro's default NUTS and its SVI (AutoNormal, Adam 0.01).

python benchmarks/posterior_scale.py [groups] [rows] [network] [memory]

Each fit runs in a fresh process, and its time takes in compilation and 1,000 draws.
"""

import resource
import sys
import time
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from common import describe_machine, header, in_fresh_process, row
from numpyro import plate, sample
from numpyro.distributions import Bernoulli, HalfNormal, Normal
from numpyro.infer import MCMC, NUTS, SVI, Trace_ELBO
from numpyro.infer.autoguide import AutoNormal
from posteriordb import grade
from scipy.special import expit, logsumexp
from scipy.stats import norm

import estimand as es

SVI_STEPS = 10_000


def varying(group, x, y):
    """An intercept and a slope for each group, centred."""
    means, spreads = (
        sample("means", Normal(0, 5).expand([2])),
        sample("spreads", HalfNormal(2).expand([2])),
    )
    with plate("groups", group.max() + 1):
        a, b = sample("a", Normal(means[0], spreads[0])), sample("b", Normal(means[1], spreads[1]))
    sample("y", Normal(a[group] + b[group] * x, sample("noise", HalfNormal(2))), obs=y)


def groups(count=1000):
    rng = np.random.default_rng(0)
    group = np.repeat(np.arange(count), rng.integers(3, 18, count))
    a, b, x = rng.normal(1, 1, count), rng.normal(-0.5, 0.5, count), rng.normal(0.5, 1, len(group))
    return varying, {"group": group, "x": x, "y": rng.normal(a[group] + b[group] * x)}


def logistic(x, y):
    sample("y", Bernoulli(logits=x @ sample("w", Normal(0, 2).expand([x.shape[1]]))), obs=y)


def rows(count=1_000_000):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(count, 10)) + 0.5 * rng.normal(size=(count, 1))
    return logistic, {"x": x, "y": 1.0 * (rng.random(count) < expit(x @ rng.normal(0, 0.5, 10)))}


def predicted(weights, x):
    for layer, matrix in enumerate(weights):
        x = (jnp.tanh(x) if layer else x) @ matrix[1:] / np.sqrt(len(matrix)) + matrix[0]
    return x[:, 0]


def regression(x, y, width):
    shapes = [(x.shape[1] + 1, width), (width + 1, width), (width + 1, 1)]
    weights = [sample(f"w{at}", Normal().expand(shape)) for at, shape in enumerate(shapes)]
    sample("y", Normal(predicted(weights, x), sample("noise", HalfNormal(1))), obs=y)


def network(width=96, seed=2):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(2000, 6))
    y = np.sin(x[:, 0] + x[:, 1]) + np.abs(x[:, 2]) + 0.5 * x[:, 3] + 0.2 * rng.normal(size=len(x))
    return regression, {"x": x, "y": y, "width": width}


def ours(model, data):
    posterior = es.fit(model, data, progress=False)
    return posterior.sample(
        1000
    ), f"{posterior.family}, {'reliable' if posterior.reliable else 'flagged'}"


def nuts(model, data, draws=1000):
    mcmc = MCMC(NUTS(model), num_warmup=1000, num_samples=draws, progress_bar=False)
    mcmc.run(jax.random.key(0), **data)
    return mcmc.get_samples(), ""


def svi(model, data, steps=SVI_STEPS):
    guide = AutoNormal(model)
    fitted = SVI(model, guide, numpyro.optim.Adam(0.01), Trace_ELBO()).run(
        jax.random.key(0), steps, progress_bar=False, **data
    )
    return guide.sample_posterior(
        jax.random.key(1), fitted.params, sample_shape=(1000,)
    ), f"{steps:,} steps"


def timed(method, make, size=(), *options):
    warnings.simplefilter("ignore")
    model, data = make(*size)
    began = time.perf_counter()
    draws, note = jax.device_get(method(model, data, *options))
    seconds = time.perf_counter() - began
    return (
        draws,
        note,
        f"{seconds:.1f}",
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f}",
    )


def moments(draws):
    flat = np.column_stack([draws[name].reshape(len(draws[name]), -1) for name in sorted(draws)])
    return flat.mean(axis=0, dtype=float), flat.std(axis=0, dtype=float)


def laplace(x, y):
    """With a million rows, the posterior is this Gaussian to within a thousandth of an sd."""
    mean = np.zeros(x.shape[1])
    for _ in range(10):
        chances = expit(x @ mean)
        precision = (x.T * chances * (1 - chances)) @ x + np.eye(len(mean)) / 4
        mean += np.linalg.solve(precision, x.T @ (y - chances) - mean / 4)
    return mean, np.sqrt(np.diag(np.linalg.inv(precision)))


def against(truth):
    def score(draws):
        mean, sd = moments(draws)
        worst = np.abs((mean - truth[0]) / truth[1]).max(), np.abs(np.log(sd / truth[1])).max()
        return f"{grade(worst)} ({worst[0]:.2f}, {worst[1]:.2f})"

    return score


def held_out(draws):
    data = network(seed=3)[1]
    means = jax.lax.map(lambda w: predicted(w, data["x"]), [draws[f"w{at}"] for at in range(3)])
    scores = logsumexp(norm.logpdf(data["y"], means, draws["noise"][:, None]), axis=0) - np.log(
        1000
    )
    return es.Estimate.of_mean(scores).digits


def compare(title, make, score, *methods):
    print(f"\n{title}\n")
    header("Method", "Score", "", "s", "Peak GB")
    for method, *options in methods:
        draws, *figures = in_fresh_process(timed, method, make, (), *options)
        row(method.__name__, score(draws), *figures)


if __name__ == "__main__":
    describe_machine("numpyro")
    parts = sys.argv[1:] or ["groups", "rows", "network", "memory"]
    if "groups" in parts:
        truth = moments(in_fresh_process(timed, nuts, groups, (), 10_000)[0])
        compare(
            "1,000 groups, against 10,000 draws of NUTS",
            groups,
            against(truth),
            [ours],
            [nuts],
            [svi],
        )
    if "rows" in parts:
        truth = laplace(**rows()[1])
        compare(
            "A million rows, against Laplace's approximation",
            rows,
            against(truth),
            [ours],
            [nuts],
            [svi, 2000],
        )
    if "network" in parts:
        compare("10,081 weights: held-out log-likelihood", network, held_out, [ours], [svi])
    if "memory" in parts:
        print()
        header("Model", "Size", "", "s", "Peak GB")
        for make, size in ((rows, 100_000), (groups, 10_000)):
            row(make.__name__, f"{size:,}", *in_fresh_process(timed, ours, make, (size,))[1:])
