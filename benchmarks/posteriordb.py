"""Twelve posteriors of posteriordb as NumPyro models, and how a fit of one is scored."""

import json
import zipfile
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro import deterministic, factor, sample
from numpyro.distributions import constraints


def flat(name, support=constraints.real, shape=()):
    return sample(name, dist.ImproperUniform(support, (), shape))


def half_t(scale):
    return dist.FoldedDistribution(dist.StudentT(3.0, 0.0, scale))


def earnings(earn, height):
    beta, sigma = flat("beta", shape=(2,)), flat("sigma", constraints.positive)
    sample("earn", dist.Normal(beta[0] + beta[1] * height, sigma), obs=earn)


def sblrc(X, y):
    beta, sigma = (
        sample("beta", dist.Normal(0, 10).expand([5])),
        sample("sigma", dist.HalfNormal(10)),
    )
    sample("y", dist.Normal(X @ beta, sigma), obs=y)


def diamonds(X, Y):
    b, intercept = (
        sample("b", dist.Normal().expand([24])),
        sample("Intercept", dist.StudentT(3, 8, 10)),
    )
    centred = X[:, 1:] - X[:, 1:].mean(axis=0)
    sample("Y", dist.Normal(intercept + centred @ b, sample("sigma", half_t(10.0))), obs=Y)


def dogs(y):
    beta = sample("beta", dist.Uniform(np.array([-100.0, 0]), np.array([0.0, 100])))
    shocks = np.cumsum(y, axis=1) - y
    sample(
        "y",
        dist.Bernoulli(logits=beta[0] * (np.arange(y.shape[1]) - shocks) + beta[1] * shocks),
        obs=y,
    )


def eight_schools(y, sigma):
    mu, tau = sample("mu", dist.Normal(0, 5)), sample("tau", dist.HalfCauchy(5))
    theta = deterministic("theta", mu + tau * sample("theta_trans", dist.Normal().expand([8])))
    sample("y", dist.Normal(theta, sigma), obs=y)


def centred_schools(y, sigma):
    mu, tau = sample("mu", dist.Normal(0, 5)), sample("tau", dist.HalfCauchy(5))
    sample("y", dist.Normal(sample("theta", dist.Normal(mu, tau).expand([8])), sigma), obs=y)


def ark(y, K):
    alpha, beta = (
        sample("alpha", dist.Normal(0, 10)),
        sample("beta", dist.Normal(0, 10).expand([K])),
    )
    lags = np.stack([y[K - lag : -lag] for lag in range(1, K + 1)], axis=1)
    sample("y", dist.Normal(alpha + lags @ beta, sample("sigma", dist.HalfCauchy(2.5))), obs=y[K:])


def garch(y, sigma1):
    mu, alpha0 = flat("mu"), flat("alpha0", constraints.positive)
    shares = sample("shares", dist.Dirichlet(np.ones(3)))
    alpha1, beta1 = deterministic("alpha1", shares[0]), deterministic("beta1", shares[1])

    def step(variance, value):
        return alpha0 + alpha1 * (value - mu) ** 2 + beta1 * variance, variance

    sample("y", dist.Normal(mu, jnp.sqrt(jax.lax.scan(step, sigma1**2, y)[1])), obs=y)


def gp_regr(x, y):
    rho, alpha = sample("rho", dist.Gamma(25, 4)), sample("alpha", dist.HalfNormal(2))
    kernel = alpha**2 * jnp.exp(-((x[:, None] - x) ** 2) / (2 * rho**2))
    kernel += sample("sigma", dist.HalfNormal(1)) * np.eye(len(x))
    sample("y", dist.MultivariateNormal(0, kernel), obs=y)


def mcycle(Y, Xgp_1, slambda_1, Xgp_sigma_1, slambda_sigma_1):
    def process(suffix, basis, frequencies):
        size = sample(f"sdgp_{suffix}", half_t(36.0))
        length = sample(f"lscale_{suffix}", dist.InverseGamma(1.124909, 0.0177))
        weights = (
            size
            * jnp.sqrt(np.sqrt(2 * np.pi) * length)
            * jnp.exp(-((length * frequencies[:, 0]) ** 2) / 4)
        )
        return basis @ (weights * sample(f"zgp_{suffix}", dist.Normal().expand([len(frequencies)])))

    mean = sample("Intercept", dist.StudentT(3, -13, 36)) + process("1", Xgp_1, slambda_1)
    log_sd = sample("Intercept_sigma", dist.StudentT(3, 0, 10)) + process(
        "sigma_1", Xgp_sigma_1, slambda_sigma_1
    )
    sample("Y", dist.Normal(mean, jnp.exp(log_sd)), obs=Y)


def gauss_mix(y):
    mu = flat("mu", constraints.ordered_vector, (2,))
    factor("mu's prior", dist.Normal(0, 2).log_prob(mu).sum())
    sigma, theta = sample("sigma", dist.HalfNormal(2).expand([2])), sample("theta", dist.Beta(5, 5))
    choice = dist.Categorical(jnp.stack([theta, 1 - theta]))
    sample("y", dist.MixtureSameFamily(choice, dist.Normal(mu, sigma)), obs=y)


def hmm(y):
    moves = jnp.log(
        jnp.stack([sample(name, dist.Dirichlet(np.ones(2))) for name in ("theta1", "theta2")])
    )
    mu = flat("mu", constraints.positive_ordered_vector, (2,))
    factor("mu's prior", dist.Normal(np.array([3.0, 10.0])).log_prob(mu).sum())
    emitted = dist.Normal(mu).log_prob(y[:, None])

    def step(before, emitted):
        return jax.nn.logsumexp(before[:, None] + moves, axis=0) + emitted, None

    factor("y", jax.nn.logsumexp(jax.lax.scan(step, emitted[0], emitted[1:])[0]))


def lotka_volterra(ts, y_init, y):
    prior = dist.TruncatedNormal(
        np.array([1, 0.05, 1, 0.05]), np.array([0.5, 0.05, 0.5, 0.05]), low=0.0
    )
    theta, start = (
        sample("theta", prior),
        sample("z_init", dist.LogNormal(np.log(10), 1).expand([2])),
    )
    sigma = sample("sigma", dist.LogNormal(-1, 1).expand([2]))

    def slope(logs):
        prey, predators = jnp.exp(logs)
        return jnp.stack([theta[0] - theta[1] * predators, theta[3] * prey - theta[2]])

    def quarter(logs, _):
        k1 = slope(logs)
        k2 = slope(logs + k1 / 8)
        k3 = slope(logs + k2 / 8)
        logs += (k1 + 2 * k2 + 2 * k3 + slope(logs + k3 / 4)) / 24
        return logs, logs

    path = jax.lax.scan(quarter, jnp.log(start), length=4 * len(ts))[1][3::4]
    sample("y_init", dist.Normal(jnp.log(start), sigma), obs=np.log(y_init))
    sample("y", dist.Normal(path, sigma), obs=np.log(y))


MODELS = {
    "earnings-earn_height": earnings,
    "sblrc-blr": sblrc,
    "diamonds-diamonds": diamonds,
    "dogs-dogs_log": dogs,
    "eight_schools-eight_schools_noncentered": eight_schools,
    "arK-arK": ark,
    "garch-garch11": garch,
    "gp_pois_regr-gp_regr": gp_regr,
    "mcycle_gp-accel_gp": mcycle,
    "low_dim_gauss_mix-low_dim_gauss_mix": gauss_mix,
    "hmm_example-hmm_example": hmm,
    "hudson_lynx_hare-lotka_volterra": lotka_volterra,
}


def problem(folder, name, model=None):
    """The model, its data and the reference moments."""
    model, data_name = model or MODELS[name], name.partition("-")[0]
    with zipfile.ZipFile(
        Path(folder, "posterior_database/data/data", f"{data_name}.json.zip")
    ) as archive:
        raw = json.loads(archive.read(f"{data_name}.json"))
    wanted = model.__code__.co_varnames[: model.__code__.co_argcount]
    data = {
        key: np.array(raw[key], float) if isinstance(raw[key], list) else raw[key] for key in wanted
    }
    return model, data, json.loads(Path(folder, "reference.json").read_text())[name]


def errors(draws, reference):
    """The worst error of a mean in reference sds, and the worst |log ratio| of an sd."""
    worst = np.zeros(2)
    for label, truth in reference.items():
        name, _, index = label.rstrip("]").partition("[")
        values = np.asarray(draws[name], float)
        values = values[:, int(index) - 1] if index else values
        found = (values.mean() - truth["mean"]) / truth["sd"], np.log(values.std() / truth["sd"])
        worst = np.maximum(worst, np.abs(found))
    return worst


def grade(worst):
    mean, sd = worst
    return (
        "tight"
        if mean <= 0.1 and sd <= np.log(1.1)
        else "loose"
        if mean <= 0.25 and sd <= np.log(1.25)
        else "miss"
    )
