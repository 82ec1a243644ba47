"""Distributions of an image given a decoder's output. Each sums or integrates to one.

Images are planes of shape (..., channels, pixels), with values from 0 to 1. The decoder's outputs
have shape (..., planes, pixels), and their first `channels` planes are locations.
"""

import abc
import math
from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from estimand.distributions import softplus
from estimand.models.levels import LEVEL, log_level_probability
from estimand.networks.layers import written_out

MIN_LOG_SCALE, MAX_LOG_SCALE = math.log(LEVEL / 16), 3.0


class Likelihood(eqx.Module):
    """`offset` is added to the decoder's output. It starts at the data's mean and spread."""

    offset: eqx.AbstractVar[Array]
    levels: ClassVar[int] = 256

    @property
    def planes(self) -> int:
        return len(self.offset)

    def observe(self, key: Array, pixels: Array) -> Array:
        """The data that is modelled, made from uint8 pixels of any shape."""
        return pixels * LEVEL

    @abc.abstractmethod
    def log_prob(self, outputs: Array, image: Array) -> Array:
        """In nats an image. The leading axes of `outputs` and `image` broadcast."""

    @abc.abstractmethod
    def mean(self, outputs: Array) -> Array:
        """The image without its pixel noise."""

    @abc.abstractmethod
    def sample(self, key: Array, outputs: Array) -> Array:
        """A draw, with its pixel noise."""

    def _shifted(self, outputs: Array) -> Array:
        return written_out(outputs) + jnp.broadcast_to(self.offset, outputs.shape)


class Bernoulli(Likelihood):
    """For binary images. Grey values are taken as probabilities, and drawn afresh each time."""

    offset: Array
    levels: ClassVar[int] = 2

    def __init__(self, mean: np.ndarray, deviation: np.ndarray) -> None:
        mean = mean.clip(1e-3, 1 - 1e-3)
        self.offset = jax.device_put(np.log(mean / (1 - mean)))

    def observe(self, key: Array, pixels: Array) -> Array:
        # 16 bits a pixel, scaled to 0..254: half the cost of a float, and 0 and 255 stay certain.
        words = jax.random.bits(key, (math.ceil(pixels.size / 2),), jnp.uint32)
        halves = jax.lax.bitcast_convert_type(words, jnp.uint16).ravel()[: pixels.size]
        return ((halves.reshape(pixels.shape).astype(jnp.uint32) * 255) >> 16 < pixels).astype(
            jnp.float32
        )

    def log_prob(self, outputs: Array, image: Array) -> Array:
        return -softplus((1 - 2 * image) * self._shifted(outputs)).sum(axis=(-2, -1))

    def mean(self, outputs: Array) -> Array:
        return jax.nn.sigmoid(self._shifted(outputs))

    def sample(self, key: Array, outputs: Array) -> Array:
        return jax.random.bernoulli(key, self.mean(outputs)).astype(jnp.float32)


class Gaussian(Likelihood):
    """Normal noise with one learnt scale a channel, on values spread evenly over their level.

    The density is per grey level. Spread like this, its negative log bounds the code length of
    the 8-bit image from above (Theis et al., 2016), and cannot run to infinity on a flat border.
    """

    offset: Array
    log_scale: Array

    def __init__(self, mean: np.ndarray, deviation: np.ndarray) -> None:
        self.offset = jax.device_put(mean)
        self.log_scale = jax.device_put(np.log(deviation.mean(axis=1, keepdims=True) / 2))

    def observe(self, key: Array, pixels: Array) -> Array:
        return (pixels + jax.random.uniform(key, pixels.shape, jnp.float32, -0.5, 0.5)) * LEVEL

    def log_prob(self, outputs: Array, image: Array) -> Array:
        log_scale = jnp.broadcast_to(self.log_scale, outputs.shape)
        standard = (image - self._shifted(outputs)) * jnp.exp(-log_scale)
        constant = math.log(LEVEL / math.sqrt(2 * math.pi))
        return (constant - log_scale - standard**2 / 2).sum(axis=(-2, -1))

    def mean(self, outputs: Array) -> Array:
        return self._shifted(outputs)

    def sample(self, key: Array, outputs: Array) -> Array:
        scale = jnp.broadcast_to(jnp.exp(self.log_scale), outputs.shape)
        return self._shifted(outputs) + scale * jax.random.normal(key, outputs.shape, jnp.float32)


class LogisticMixture(Likelihood):
    """For 8-bit images: logistics rounded to the 256 levels, with their tails on 0 and 255.

    As in PixelCNN++ (Salimans et al., 2017), green depends on red, and blue on both: each is
    moved by a learnt share of the error in the channels before it. The planes are the components'
    locations, then their log scales, then the logits of all but the first component.
    """

    offset: Array
    coupling: Array  # Only the part below the diagonal is used.
    components: int = eqx.field(static=True)

    def __init__(self, mean: np.ndarray, deviation: np.ndarray, components: int = 1) -> None:
        spread = np.linspace(-0.5, 0.5, components) if components > 1 else [0.0]
        planes = [mean + step * deviation for step in spread]
        planes += [np.log(deviation / 4)] * components + [0 * mean] * (components - 1)
        self.offset = jax.device_put(np.concatenate(planes, dtype=np.float32))
        self.coupling = jax.device_put(0.9 * np.eye(len(mean), k=-1, dtype=np.float32))
        self.components = components

    def log_prob(self, outputs: Array, image: Array) -> Array:
        total = jnp.zeros(())
        errors: list[Array] = []
        for channel, mixture in enumerate(self._mixtures(outputs)):
            value, shift = image[..., channel, :], self._shift(channel, errors)
            terms = [
                log_weight + log_level_probability(value, location + shift, log_scale)
                for log_weight, location, log_scale in mixture
            ]
            total += _log_sum_exp(terms).sum(axis=-1)
            errors.append(value - _centre(mixture))
        return total

    def mean(self, outputs: Array) -> Array:
        def clipped_mean(location: Array, log_scale: Array) -> Array:
            scale = jnp.exp(log_scale)
            return scale * (softplus(location / scale) - softplus((location - 1) / scale))

        means = [
            sum(jnp.exp(log_weight) * clipped_mean(*rest) for log_weight, *rest in mixture)
            for mixture in self._mixtures(outputs)
        ]
        return jnp.stack(means, axis=-2)

    def sample(self, key: Array, outputs: Array) -> Array:
        values: list[Array] = []
        errors: list[Array] = []
        for channel, mixture in enumerate(self._mixtures(outputs)):
            key, choice_key, noise_key = jax.random.split(key, 3)
            parts = [jnp.stack(part) for part in zip(*mixture, strict=True)]
            chosen = jax.random.categorical(choice_key, parts[0], axis=0)[None]
            location, log_scale = (jnp.take_along_axis(part, chosen, 0)[0] for part in parts[1:])
            noise = jnp.exp(log_scale) * jax.random.logistic(noise_key, location.shape, jnp.float32)
            value = location + self._shift(channel, errors) + noise
            values.append(jnp.round(value.clip(0, 1) / LEVEL) * LEVEL)
            errors.append(values[-1] - _centre(mixture))
        return jnp.stack(values, axis=-2)

    def _mixtures(self, outputs: Array) -> list[list[tuple[Array, Array, Array]]]:
        """For each channel, the (log weight, location, log scale) of each component."""
        count, channels = self.components, len(self.coupling)
        planes = written_out(jnp.unstack(self._shifted(outputs), axis=-2))
        mixtures = []
        for own in (planes[channel::channels] for channel in range(channels)):
            logits = [jnp.zeros_like(own[0]), *own[2 * count :]]
            normaliser = _log_sum_exp(logits)
            log_scales = [
                plane.clip(MIN_LOG_SCALE, MAX_LOG_SCALE) for plane in own[count : 2 * count]
            ]
            log_weights = [logit - normaliser for logit in logits]
            mixtures.append(list(zip(log_weights, own[:count], log_scales, strict=True)))
        return mixtures

    def _shift(self, channel: int, errors: list[Array]) -> Array | int:
        return sum(self.coupling[channel, earlier] * error for earlier, error in enumerate(errors))


def _centre(mixture: list[tuple[Array, Array, Array]]) -> Array:
    return jnp.clip(
        sum(jnp.exp(log_weight) * location for log_weight, location, _ in mixture), 0, 1
    )


def _log_sum_exp(terms: list[Array]) -> Array:
    total, *rest = terms
    for term in rest:
        total = total + softplus(term - total)
    return total
