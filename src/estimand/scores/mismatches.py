"""Warnings on what would set two sets of images apart, however good the generator."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from estimand.data import Images
from estimand.data.images import all_grey
from estimand.data.limits import MAX_SIZE

Shapes = Sequence[tuple[int, ...]]
UNLIKE_SIZES, MOST = 1.25, 0.9


def mismatches(
    real: Images, generated: Images, real_shapes: Shapes, generated_shapes: Shapes
) -> list[str]:
    """The shapes are those of some of the images, as they are scored."""
    warnings = _unlike_sizes(real_shapes, generated_shapes) + _strays(generated)
    if (grey := all_grey(real.pixels)) != all_grey(generated.pixels):
        warnings.append(f"Only the {'generated' if grey else 'real'} images are in colour.")
    return warnings


def _unlike_sizes(real: Shapes, generated: Shapes) -> list[str]:
    ours, theirs = (np.median(shapes, axis=0).astype(int)[:2] for shapes in (real, generated))
    if np.abs(np.log(ours / theirs)).max() <= np.log(UNLIKE_SIZES):
        return []
    return [
        f"The real images are typically {ours[0]}x{ours[1]} pixels and the generated ones "
        f"{theirs[0]}x{theirs[1]}, so the scores partly measure that. "
        f"--size {min(*ours, *theirs, MAX_SIZE)} scales and crops both sets alike."
    ]


def _strays(generated: Images) -> list[str]:
    if generated.sizes is None:
        return []
    shapes = list(generated.sizes())
    [(usual, count)] = Counter(shapes).most_common(1)
    if not MOST * len(shapes) <= count < len(shapes):
        return []
    name, odd = next(pair for pair in zip(generated.names, shapes, strict=True) if pair[1] != usual)
    return [
        f"{count:,} of {len(shapes):,} generated images are {usual[0]}x{usual[1]} pixels. "
        f"{name} is {odd[0]}x{odd[1]}, and was scored too. If it is a grid or a chart, remove it."
    ]
