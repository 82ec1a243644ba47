"""The inputs of whole_jobs.py, made from the demo's images in shapes that nothing was tuned on."""

from pathlib import Path

import numpy as np

SIZES = 3000, 30_000


def write_inputs():
    from PIL import Image

    import estimand as es

    rng, demo = np.random.default_rng(0), es.load_images("demo")
    numbers = np.unique(demo.labels, return_inverse=True)[1]

    def crops(rows):
        """Distinct 26x22 images, with a little noise."""
        pixels = np.concatenate([demo.pixels[rows, 1:27, at : at + 22, 0] for at in range(6)])
        return pixels ^ rng.integers(0, 2, pixels.shape, np.uint8), np.tile(numbers[rows], 6)

    (pixels, labels), test = crops(slice(5400)), crops(slice(5400, None))

    def colour(at, size):
        planes = pixels[3 * at : 3 * at + 3].transpose(1, 2, 0)
        return Image.fromarray(planes).resize(size, Image.Resampling.BILINEAR)

    for count in SIZES:
        np.savez(f"{count}.npz", images=pixels[:count], labels=labels[:count])
        np.savez(f"{count}-test.npz", images=test[0][: count // 10], labels=test[1][: count // 10])
        np.save(f"{count}-labels.npy", labels[:count])
        np.save(f"{count}-binary.npy", np.uint8(255) * (pixels[:count] > 127))
        coloured = np.stack([colour(at, (64, 64)) for at in range(count // 10)])
        np.save(f"{count}-colour.npy", coloured)
        for name, part in zip(("real", "other"), np.split(coloured, 5), strict=False):
            np.save(f"{count}-{name}.npy", part)
        mixing = rng.standard_normal((768, 768), np.float32) / np.arange(1, 769, dtype="f")[:, None]
        for name, shift in {"a": 0, "b": 0.1}.items():
            np.save(
                f"{count}-{name}.npy",
                rng.normal(size=(count // 2, 768)).astype("f") @ mixing + shift,
            )
        for kind in ("pngs", "photos"):
            Path(f"{count}-{kind}").mkdir()
        for at, image in enumerate(pixels[:count]):
            Image.fromarray(image).save(f"{count}-pngs/{at}.png")
        for at in range(count // 300):
            colour(at, (4000, 3000)).save(f"{count}-photos/{at}.jpg")


def count_regression(count):
    """A NumPyro model of overdispersed counts, and its data."""
    import numpyro
    from numpyro import distributions

    rng = np.random.default_rng(0)
    x = rng.normal(size=(count, 6))
    y = rng.negative_binomial(3, 1 / (1 + np.exp(x @ rng.normal(0, 0.3, 6))))

    def model(x, y):
        weights = numpyro.sample("weights", distributions.Normal().expand([6]))
        shape = numpyro.sample("shape", distributions.LogNormal())
        numpyro.sample("y", distributions.NegativeBinomialLogits(shape, x @ weights), obs=y)

    return model, {"x": x, "y": y}


def take_gradients(loss, count):
    """A hundred of them, for `count` Poisson rates."""
    import jax

    gradient, rates = (
        jax.jit(jax.grad(lambda x, n: loss(x, jax.random.key(n)))),
        np.ones(count, "f"),
    )
    return np.array([gradient(rates, number) for number in range(100)])
