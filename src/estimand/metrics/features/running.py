"""How a large pretrained network is run on the hardware at hand."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import PIL

from estimand.metrics.features.network import FeatureNetwork
from estimand.parallel import cores
from estimand.training.compiling import in_blocks

ACCELERATOR_BATCH = 64


def pretrained(
    forward: Callable[[Any], Any],
    recipe: dict[str, Any],
    prepare: Callable[[np.ndarray], np.ndarray],
    classify: Callable[[np.ndarray], np.ndarray] | None = None,
) -> FeatureNetwork:
    """On a CPU each core takes two images at a time, whose activations stay in its cache."""
    batch, threads = (2, cores()) if jax.default_backend() == "cpu" else (ACCELERATOR_BATCH, 2)

    def embed(inputs: np.ndarray) -> np.ndarray:
        with jax.default_matmul_precision("highest"):  # A GPU would round products to 10 bits.
            return in_blocks(lambda block, _: forward(block), inputs, batch)

    recipe = recipe | {"precision": "float32", "pillow": PIL.__version__}
    return FeatureNetwork(embed, recipe, prepare, classify, batch, threads)
