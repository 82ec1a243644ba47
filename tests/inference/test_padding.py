import jax
import numpy as np

from estimand.inference.densities import from_density
from estimand.inference.model import FREE

PADS = """
from estimand.inference.batching import Traced

for function in (
    lambda x: jnp.pad(2 * x - 1, 1),
    lambda x: jnp.zeros((66, 34)).at[1:-1, 1:-1].set(2 * x - 1),  # XLA makes a pad of it.
    lambda x: jnp.pad(2 * x.ravel() - 1, 2),  # The new emitters get this one wrong too.
):
    guarded(Traced(function, np.zeros((64, 32), np.float32)).compiled(), (64, 32))
"""


def test_a_model_that_pads_reads_nothing_outside_its_input(survives):
    assert survives(PADS)


def test_unpacking_a_point_adds_no_pad_to_the_gradient():
    model = from_density(
        lambda x: -(x["a"] ** 2).sum() - (x["b"] ** 4).sum(),
        {"a": np.zeros(20), "b": np.zeros(3)},
        {},
        constraints=None,
        point_estimates=(),
        log_likelihood=None,
        batch_size=None,
    )
    gradient = jax.grad(lambda x: model.log_density({FREE: x}, {}))
    assert "pad" not in str(jax.make_jaxpr(gradient)(np.zeros(23)))
