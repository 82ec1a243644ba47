"""How a large pretrained network is run on the hardware at hand."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import PIL

from estimand.metrics.features.network import FeatureNetwork
from estimand.parallel import cores
from estimand.training.compiling import in_blocks
from estimand.training.devices import everywhere, shared_out

ACCELERATOR_BATCH = 64


def pretrained(
    forward: Callable[[Any, Any], Any],
    weights: Any,
    recipe: dict[str, Any],
    prepare: Callable[[np.ndarray], np.ndarray],
    classify: Callable[[np.ndarray], np.ndarray] | None = None,
) -> FeatureNetwork:
    """On a CPU each core takes two images at a time, whose activations stay in its cache.

    Where there are several devices, each takes its share of one batch.
    """
    batch, threads = (2, cores()) if jax.default_backend() == "cpu" else (ACCELERATOR_BATCH, 2)
    batch, threads = batch * jax.device_count(), threads if jax.device_count() == 1 else 1
    weights = everywhere(weights)

    def on_block(block: np.ndarray, _: Any) -> Any:
        return _gathered(forward(weights, everywhere(block, axis=0)))

    def embed(inputs: np.ndarray) -> np.ndarray:
        with jax.default_matmul_precision("highest"):  # A GPU would round products to 10 bits.
            return in_blocks(on_block, inputs, batch)

    recipe = recipe | {"precision": "float32", "pillow": PIL.__version__}
    return FeatureNetwork(embed, recipe, prepare, classify, batch, threads, jax.process_count() > 1)


@jax.jit
def _gathered(features: Any) -> Any:
    return shared_out(features, None)
