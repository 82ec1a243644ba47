"""With no estimator named, a gradient is unbiased or it is refused."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as numpyro
import optax
import pytest
from jax.scipy import special, stats

import estimand as es
from estimand.distributions import Bernoulli, Normal
from estimand.gradients.estimators import Enumerate, LeaveOneOut, MeasureValued, Pathwise, Score

KEY = jax.random.key(0)
ONES = jnp.ones(2)


def through(cost, estimator=None, distribution=lambda theta: Normal(theta, 1.0)):
    def program(g, theta):
        g.cost("cost", cost(g.sample("x", distribution(theta), estimator)))

    return es.expectation(program)


def chosen(loss):
    return type(loss.estimators(0.3)["x"])


def pair(x):
    return jnp.stack([x, 1 - 2 * x])


def matrix(x):
    return 3 * jnp.eye(2) + jnp.tanh(x)


def looped(step):
    """The draw starts in one carry, and reaches `step` through another."""
    return lambda x: jax.lax.scan(lambda c, _: ((c[0], c[0]), step(c[1])), (x, 0.0), length=3)[1]


SMOOTH = {
    "arithmetic": lambda x: jnp.sin(x) * jnp.exp(-(x**2)) / jnp.sqrt(2 + jnp.tanh(x)),
    "softplus": jax.nn.softplus,
    "log_sigmoid": jax.nn.log_sigmoid,
    "gelu, silu, mish": lambda x: jax.nn.gelu(x) + jax.nn.silu(x) + jax.nn.mish(x),
    "logaddexp": lambda x: jnp.logaddexp(x, -x),
    "softmax": lambda x: jax.nn.softmax(pair(x))[0] + jax.nn.log_softmax(pair(x))[1],
    "logsumexp": lambda x: special.logsumexp(pair(x)),
    "safe divisions": lambda x: x / (1 + x * x) + (2 + jnp.sin(x)) ** -2 + 1 / jax.nn.softplus(x),
    "normalising": lambda x: eqx.nn.LayerNorm(2)(pair(x)) + jnp.exp(x) / jnp.exp(pair(x)).sum(),
    "Binomial logits": lambda x: numpyro.Binomial(3, logits=x).log_prob(1),
    "linear algebra": lambda x: (
        jnp.linalg.solve(matrix(x), ONES)[0] + jnp.linalg.slogdet(matrix(x))[1]
    ),
    "normal cdf": lambda x: stats.norm.cdf(x) + stats.norm.logcdf(x),
    "indexing": lambda x: jnp.zeros(3).at[1].set(x).at[2].add(x)[jnp.array([1, 2])],
    "a mask from data": lambda x: jnp.where(jnp.arange(2) > 0, pair(x), 0),
    "raw scan": looped(jnp.sin),
    "raw cond": lambda x: jax.lax.cond(ONES[0] > 0, jnp.sin, jnp.cos, x),
    "checkpoint": jax.checkpoint(jnp.sin),
    "cross entropy": lambda x: optax.sigmoid_binary_cross_entropy(x, 1.0),
    "Normal": lambda x: Normal(x, jnp.exp(x)).log_prob(x / 2),
    "Bernoulli": lambda x: (
        Bernoulli(logits=x).log_prob(1) + numpyro.Bernoulli(logits=x).log_prob(1)
    ),
    "Bernoulli probs": lambda x: numpyro.Bernoulli(jax.nn.sigmoid(x)).log_prob(1),
    "Categorical": lambda x: numpyro.Categorical(logits=pair(x)).log_prob(1),
    "Poisson": lambda x: numpyro.Poisson(jnp.exp(x)).log_prob(2),
    "Binomial": lambda x: numpyro.Binomial(4, jax.nn.sigmoid(x)).log_prob(2),
    "Gamma": lambda x: numpyro.Gamma(1 + x**2, 1.0).log_prob(jax.nn.softplus(x)),
    "Beta": lambda x: numpyro.Beta(1 + x**2, 2.0).log_prob(jax.nn.sigmoid(x)),
    "Dirichlet": lambda x: numpyro.Dirichlet(ONES + x**2).log_prob(jax.nn.softmax(pair(x))),
    "StudentT": lambda x: numpyro.StudentT(3 + x**2, x, 1.0).log_prob(0.5),
    "HalfCauchy, LogNormal": lambda x: sum(
        each.log_prob(jnp.exp(x)) for each in (numpyro.HalfCauchy(), numpyro.LogNormal())
    ),
    "MultivariateNormal": lambda x: numpyro.MultivariateNormal(pair(x), matrix(x)).log_prob(ONES),
    "mixture": lambda x: numpyro.MixtureSameFamily(
        numpyro.Categorical(ONES / 2), numpyro.Gamma(ONES, 2 * ONES)
    ).log_prob(jnp.exp(x)),
    "SciPy's": lambda x: stats.norm.logpdf(x) + stats.expon.logpdf(1 + x**2),
    "vouched for": es.smooth(jax.jit(lambda x: jnp.where(x > 0, x**3, 0))),
}
KINKED = {
    "relu": jax.nn.relu,
    "leaky_relu": jax.nn.leaky_relu,
    "elu": jax.nn.elu,
    "selu": jax.nn.selu,
    "celu": jax.nn.celu,
    "hard_tanh": jax.nn.hard_tanh,
    "abs": jnp.abs,
    "clip": lambda x: jnp.clip(x, 0, 1),
    "max": lambda x: pair(x).max(),
    "sort": lambda x: jnp.sort(pair(x))[0],
    "norm": lambda x: jnp.linalg.norm(x[None]) + pair(x).std(),
    "huber": optax.huber_loss,
    "Laplace": lambda x: numpyro.Laplace().log_prob(x),
}
JUMPING = {
    "comparison": lambda x: x > 0,
    "jitted comparison": jax.jit(lambda x: 1.0 * jax.jit(jnp.greater)(x, 0)),
    "floor": jnp.floor,
    "ceil": jnp.ceil,
    "round": jnp.round,
    "heaviside": lambda x: jnp.heaviside(x, 0.5),
    "sign": jnp.sign,
    "integer cast": lambda x: x.astype(int),
    "remainder": lambda x: x % 1,
    "floor division": lambda x: x // 0.5,
    "argmax": lambda x: pair(x).argmax(),
    "argsort": lambda x: jnp.argsort(pair(x))[0],
    "where": lambda x: jnp.where(x > 0, x + 1, x),
    "tie after relu": lambda x: jax.nn.relu(x) == 0,
    "after softplus": lambda x: jax.nn.softplus(x) > 1,
    "before leaky_relu": lambda x: jax.nn.leaky_relu(jnp.round(x)),
    "angle": lambda x: jnp.arctan2(x, -1.0),
    "raw scan": looped(jnp.floor),
    "raw cond": lambda x: jax.lax.cond(x > 0, jnp.cos, jnp.sin, x),
    "raw while": lambda x: jax.lax.while_loop(lambda y: y > 0, lambda y: y - 1, x),
    "stop_gradient": lambda x: jax.lax.stop_gradient(x) ** 2,
    "straight through": lambda x: x + jax.lax.stop_gradient(jnp.round(x) - x),
    "density with an edge": lambda x: jnp.exp(numpyro.Uniform().log_prob(x)),
    "sign by division": lambda x: x / jnp.abs(x),
    "pole": lambda x: jnp.arctan(x**-1),
    "root of a clipped draw": lambda x: jnp.linalg.norm(jnp.clip(pair(x), 0)),
    "safe reciprocal": lambda x: 1 / jnp.where(x > 0, 1.0, jnp.inf),
    "isfinite": lambda x: jnp.isfinite(jnp.log(x)),
    "interp": lambda x: jnp.interp(x, jnp.arange(2.0), ONES, left=0.0),
    "unvalidated mixture": lambda x: numpyro.MixtureGeneral(
        numpyro.Categorical(ONES / 2),
        [Normal(), numpyro.Exponential(validate_args=False)],
        support=numpyro.constraints.real,
    ).log_prob(x),
    "a coin of one's own": lambda x: jax.random.bernoulli(KEY, jax.nn.sigmoid(x)),
}


@pytest.mark.parametrize("name", SMOOTH)
def test_smooth_costs_are_pathwise_to_second_order(name):
    loss = through(SMOOTH[name])
    assert chosen(loss) is Pathwise
    with jax.numpy_rank_promotion("allow"):
        assert jax.eval_shape(jax.hessian(loss), 0.3, KEY).shape == ()


@pytest.mark.parametrize("name", KINKED)
def test_kinked_costs_are_pathwise_to_first_order_alone(name):
    loss = through(KINKED[name])
    assert chosen(loss) is Pathwise
    assert jax.eval_shape(jax.grad(loss), 0.3, KEY).shape == ()
    with pytest.raises(es.GradientError, match=r"site 'x'.*second derivative.*Score\(\)"):
        jax.eval_shape(jax.hessian(loss), 0.3, KEY)


@pytest.mark.parametrize("name", JUMPING)
def test_a_jump_gets_the_score_function(name):
    assert chosen(through(JUMPING[name])) is LeaveOneOut


@pytest.mark.parametrize("name", ["floor", "heaviside", "integer cast", "density with an edge"])
def test_gradients_through_jumps_match_quadrature(name, draws, agrees):
    grid = jnp.linspace(-8, 8, 160_000)
    costs = jax.jit(jax.vmap(JUMPING[name]))(grid)
    exact = jnp.sum(costs * (grid - 0.3) * stats.norm.pdf(grid, 0.3)) * (grid[1] - grid[0])
    assert agrees(draws(jax.grad(through(JUMPING[name])), 0.3), exact)


@pytest.mark.parametrize(
    ("elements", "joint", "expected"),
    [(100, False, Enumerate), (4, True, Enumerate), (5, True, LeaveOneOut)],
)
def test_discrete_draws_are_summed_out_if_that_takes_few_runs(elements, joint, expected):
    def program(g, theta):
        def element(g, logit):
            g.cost("own", z := g.sample("z", Bernoulli(logits=logit)))
            return z

        zs = g.map("each", element, theta)
        g.cost("joint", zs.prod() if joint else 0)

    assert type(es.expectation(program).estimators(jnp.zeros(elements))["each/z"]) is expected


def test_the_score_function_has_the_second_derivative_of_a_kink(draws, agrees):
    hessians = draws(jax.hessian(through(jax.nn.relu, LeaveOneOut())), 0.3)
    assert agrees(hessians, stats.norm.pdf(0.3))


def test_a_jump_matters_only_on_the_way_to_a_cost_and_only_to_the_last_draw(draws, agrees):
    def program(g, theta):
        first = g.sample("first", Normal(theta, 1.0))
        second = g.sample("second", Normal(first, 1.0))
        g.cond("above", second > 0, lambda g: g.cost("fee", 1.0), lambda g: None)
        return first > 0

    loss = es.expectation(program)
    assert [type(each) for each in loss.estimators(0.3).values()] == [Pathwise, LeaveOneOut]
    assert agrees(draws(jax.grad(loss), 0.3), stats.norm.pdf(0.3, scale=2**0.5))


def test_a_jump_one_step_later_is_found(draws, agrees):
    def program(g, theta):
        def step(g, previous, _):
            g.cost("above", previous > 0)
            return g.sample("x", Normal(theta, 1.0)), None

        g.scan("steps", step, 0.0, length=3)

    assert agrees(draws(jax.grad(es.expectation(program)), 0.3), 2 * stats.norm.pdf(0.3))


def threshold(estimator):
    def program(g, mean, level):
        g.cost("above", g.sample("x", Normal(mean, 1.0), estimator) > level)

    return es.expectation(program)


@pytest.mark.parametrize("estimator", [None, Score(), MeasureValued()])
@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit])
def test_a_jump_that_moves_with_a_parameter_is_refused(estimator, wrap):
    """Both kinds of estimator would give 0, and the truth is -0.4."""
    loss = wrap(threshold(estimator))
    with pytest.raises(es.GradientError, match=r"site 'x'.*`gt` at .*test_defaults.*Pathwise\(\)"):
        jax.grad(loss, argnums=2)(0.3, KEY, 0.0)
    assert jax.eval_shape(jax.grad(loss), 0.3, KEY, 0.0).shape == ()  # As data, the level is fine.


def test_a_parameter_is_known_by_its_derivative_wherever_it_comes_from():
    def loss(shift):
        return through(lambda x: jnp.floor(x + shift))(0.0, KEY)

    with pytest.raises(es.GradientError, match="`floor`"):
        jax.grad(loss)(0.3)


def test_a_jump_between_discrete_values_is_harmless(draws, agrees):
    def program(g, theta):
        g.cost("above", g.sample("z", Bernoulli(logits=theta)) + theta > 1)

    assert agrees(draws(jax.grad(es.expectation(program)), 0.3), jax.grad(jax.nn.sigmoid)(0.3))


def test_a_kink_in_a_scored_density_refuses_the_second_derivative():
    loss = through(jnp.square, Score(), numpyro.Laplace)
    with pytest.raises(es.GradientError, match="second derivative"):
        jax.hessian(loss)(0.3, KEY)


def test_too_high_an_order_is_refused_from_inside_a_scan():
    def total(theta):
        return jax.lax.map(lambda x: through(jax.nn.relu)(x * theta, KEY), ONES).sum()

    with pytest.raises(es.GradientError, match="second derivative"):
        jax.eval_shape(jax.grad(jax.grad(total)), 0.3)


def test_a_network_of_weights_that_are_parameters_just_works(draws, agrees):
    def cost(x, theta):
        hidden = (
            jax.nn.leaky_relu(theta[1] * x) + jax.nn.elu(x - theta[1]) + jax.nn.relu(x * theta[0])
        )
        return Normal(hidden, jax.nn.softplus(hidden) + 1).log_prob(0.5)

    def program(g, theta):
        g.cost("cost", cost(g.sample("x", Normal(theta[0], 1.0)), theta))

    theta, grid = jnp.array([0.3, 0.7]), jnp.linspace(-8, 8, 16_001)
    exact = jax.grad(lambda t: cost(grid, t) @ stats.norm.pdf(grid, t[0]) / 1000)
    assert agrees(draws(jax.grad(es.expectation(program)), theta), jax.jit(exact)(theta))


class Lumpy(numpyro.Distribution):
    """NumPyro says that this has a pathwise gradient, since it lists no parameters."""

    support = numpyro.constraints.real

    def __init__(self, chance):
        self.chance = chance
        super().__init__()

    def sample(self, key, sample_shape=()):
        keys = jax.random.split(key)
        return jax.random.bernoulli(keys[0], self.chance) + jax.random.normal(keys[1])

    def log_prob(self, x):
        return jnp.log(self.chance * stats.norm.pdf(x, 1) + (1 - self.chance) * stats.norm.pdf(x))


def test_a_distribution_of_ones_own_is_pathwise_only_if_it_says_so(draws, agrees):
    assert agrees(draws(jax.grad(through(lambda x: x, None, Lumpy)), 0.3), 1.0)


@pytest.mark.parametrize(
    ("distribution", "exact"),
    [
        (lambda a: numpyro.Beta(1.0, a), lambda a: 0.5**a),
        (lambda a: numpyro.Gamma(a, 1 + a), lambda a: special.gammaincc(a, (1 + a) / 2)),
    ],
)
def test_draws_that_round_to_the_edge_are_scored_rightly(distribution, exact, draws, agrees):
    gradients = draws(jax.grad(through(lambda x: x > 0.5, None, distribution)), 0.05)
    assert agrees(gradients, jax.jit(jax.grad(exact))(0.05))


def shifted(distribution, by):
    return numpyro.TransformedDistribution(
        distribution, numpyro.transforms.AffineTransform(by, 1.0)
    )


@pytest.mark.parametrize(
    "distribution",
    [
        lambda t: numpyro.Uniform(0, t),
        lambda t: numpyro.Pareto(t, 2.0),
        lambda t: numpyro.TruncatedNormal(low=t),
        lambda t: shifted(numpyro.Exponential(1.0), t),
        lambda t: shifted(numpyro.LogNormal(), t).expand([2]),
        numpyro.Delta,
    ],
)
@pytest.mark.parametrize(("cost", "estimator"), [(jnp.square, Score()), (jnp.floor, None)])
def test_the_score_function_is_refused_on_a_moving_support(distribution, cost, estimator):
    with pytest.raises(es.GradientError, match=r"site 'x'.*support moves"):
        jax.eval_shape(jax.grad(through(cost, estimator, distribution)), 0.3, KEY)


def test_bounds_that_are_data_do_not_count_as_moving(draws, agrees):
    def program(g, theta, high):
        g.cost("scaled", theta * g.sample("u", numpyro.Uniform(0.0, high), Score()))
        g.cost("shifted", g.sample("n", shifted(Normal(), theta), LeaveOneOut()))

    gradient = jax.jit(jax.grad(es.expectation(program)))
    assert agrees(draws(lambda theta, key: gradient(theta, key, np.float32(2)), 0.3), 2.0)
