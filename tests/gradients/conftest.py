import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest


class Unrolled:
    """A graph that shares no code with the engine. It takes its Bernoulli draws from `bits`."""

    def __init__(self, bits):
        self.bits, self.used = bits, 0
        self.chance, self.total, self.active = 1.0, 0.0, True

    def sample(self, name, distribution, estimator=None):
        size = int(np.prod(distribution.shape()))
        value = self.bits[self.used : self.used + size].reshape(distribution.shape())
        self.used += size
        on = distribution.mean
        self.chance *= jnp.where(value, on, 1 - on).prod()
        return value

    def cost(self, name, value):
        self.total += jnp.where(self.active, jnp.sum(value), 0)

    def map(self, name, f, xs):
        return self.scan(name, lambda g, _, x: (None, f(g, x)), None, xs)[1]

    def scan(self, name, f, carry, xs=None, length=None):
        ys = []
        for at in range(length or len(jax.tree.leaves(xs)[0])):
            carry, y = f(self, carry, jax.tree.map(lambda x, at=at: x[at], xs))
            ys.append(y)
        return carry, jax.tree.map(lambda *parts: jnp.stack(parts), *ys)

    def cond(self, name, pred, if_true, if_false, *operands):
        before, pred, results = self.active, jnp.asarray(pred, bool), []
        for taken, branch in ((pred, if_true), (~pred, if_false)):
            self.active = before & taken
            results.append(branch(self, *operands))
        self.active = before
        return jax.tree.map(lambda a, b: jnp.where(pred, a, b), *results)

    def bound(self, name, f, num_samples):
        log_weights = jnp.stack([f(self) for _ in range(num_samples)])
        self.cost(name, -jnp.log(jnp.exp(log_weights).mean()))
        return log_weights


@pytest.fixture(scope="session")
def enumerated():
    """From a program of Bernoulli draws to its exact expectation, as a function of theta."""

    def exact(program):
        def expected(theta):
            counter = Unrolled(jnp.zeros(64, int))
            jax.eval_shape(lambda: program(counter, theta))

            def term(bits):
                program(graph := Unrolled(bits), theta)
                return graph.chance * graph.total

            outcomes = jnp.array(list(itertools.product((0, 1), repeat=counter.used)))
            return jax.vmap(term)(outcomes).sum()

        return expected

    return exact


@pytest.fixture(scope="session")
def draws():
    """`function(theta, key)` for many keys."""

    def run(function, theta, count=40_000):
        keys = jax.random.split(jax.random.key(0), count)
        return np.asarray(jax.jit(jax.vmap(function, (None, 0)))(theta, keys))

    return run
