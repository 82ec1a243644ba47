import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from estimand.networks.convolution import Downsample, Upsample

small = st.integers(1, 3)


@settings(max_examples=6)
@given(small, small, small, st.sampled_from([2, 20]), st.sampled_from([2, 4]))
def test_both_lowerings_give_the_same_values_and_gradients(rows, columns, inputs, outputs, stride):
    rng = np.random.default_rng(0)
    layers = Downsample(rng, inputs, outputs, stride), Upsample(rng, outputs, inputs, stride)
    x = rng.standard_normal((2, rows * stride, columns * stride, inputs), np.float32)

    def compute(backend):
        def energy(layers, x):
            y = layers[1](layers[0](x))
            return (y**2).mean(), y

        with pytest.MonkeyPatch.context() as patch, jax.default_matmul_precision("highest"):
            patch.setattr(jax, "default_backend", lambda: backend)
            traced = jax.jit(jax.grad(energy, (0, 1), has_aux=True)).lower(layers, x)
        assert ("convolution" in traced.as_text()) == (backend == "gpu")
        return jax.tree.leaves(traced.compile()(layers, x))

    for ours, native in zip(compute("cpu"), compute("gpu"), strict=True):
        np.testing.assert_allclose(ours, native, atol=1e-4, rtol=1e-3)
