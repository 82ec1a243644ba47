"""Every choice that makes a VAE, and the rules that make those left open."""

import math
from dataclasses import dataclass, replace
from itertools import accumulate
from operator import mul

from estimand.errors import InputError
from estimand.networks.architectures import Convolutional, Dense, Shape
from estimand.runs.recipe import Facts, Recipe, check_dense, common_choices
from estimand.runs.settings import DISCRETE, DISENTANGLING, Settings

DENSE_IMAGES_A_MINUTE = 1.5e6  # Roughly, on two cores. It turns minutes into a network's size.
BRIEF_VIEWS = 3e5  # A run this short gains from bolder steps and a longer warm-up.
CHAINED, STEP_LATENTS = "sequential-vae", 16
MAX_RUNS = 1024
HEAVIEST_RATE, VALUES_A_WEIGHT = 32, 128  # Where a disentangling model's weight on the rate starts.
DISCRETE_BITS = 64  # What a discrete code can hold, by default.
DECAY_EPOCHS = 12  # Weight decay forgets at this pace, so a small set is held back more.


@dataclass(frozen=True, kw_only=True)
class VaeRecipe(Recipe):
    likelihood: str
    likelihood_components: int
    prior: str
    prior_components: int
    custom: tuple[str, ...]  # Which of "encoder" and "decoder" are the user's own.
    centring: str  # Whether the data's mean is taken by "pixel" or by "channel".
    beta: float
    warm_up: float
    bound_samples: int
    lanes: int
    weight_decay: float
    # Format version 1 has none of these, as all its codes are continuous.
    categories: int | None = None
    estimator: str | None = None
    layers: int | None = None  # Nor has version 2 this,
    gamma: float | None = None  # nor version 3 these.
    first_weight: float = 0.1

    @property
    def decodes(self) -> int:
        """Roughly how many codes a training step decodes for each image."""
        repeats = _runs(self.estimator, self.latents, self.categories, self.bound_samples)
        return self.bound_samples * repeats * (self.layers or 1 if self.model == CHAINED else 1)

    @property
    def rate_weight(self) -> float:
        return 1.0 if self.model == "beta-tc-vae" else self.beta

    def pixel_noise(self, asked: bool) -> bool:
        return asked

    @staticmethod
    def kind_of_architecture(network: str) -> type:
        return Dense if network == "dense" else Convolutional


def choose_recipe(settings: Settings, facts: Facts) -> VaeRecipe:
    asked = settings.with_model_defaults()
    return (_disentangling if asked.model in DISENTANGLING else _usual)(asked, facts)


def _disentangling(asked: Settings, facts: Facts) -> VaeRecipe:
    """A short code for the whole image, which starts too costly to use.

    As its cost falls, each factor is taken up by one latent, the plainest first. That needs a
    decoder that can move a shape along one latent, which convolutions learn soonest.
    """
    side, values = max(facts.shape[:2]), math.prod(facts.shape)
    usual = _usual(
        replace(
            asked,
            prior=asked.prior or (None if asked.conditional else "normal"),
            latents=asked.latents or min(10, values),
            network=asked.network or ("conv" if min(facts.shape[:2]) >= 16 else "dense"),
            batch_size=asked.batch_size or 64,
            learning_rate=asked.learning_rate or 3e-3,
        ),
        facts,
    )
    architecture = usual.architecture
    if usual.network == "conv":
        strides = _convolutional(_cells(facts.shape, None, False)[0], side, False, 0, 0).strides
        channels = tuple(min(64, 8 * facts.shape[2] << at) for at in range(len(strides)))
        architecture = Convolutional(strides, channels, width=128, depth=1, local=False)
    heaviest = min(HEAVIEST_RATE, values / VALUES_A_WEIGHT)
    first = max(1.0, heaviest / usual.rate_weight)
    return replace(usual, architecture=architecture, lanes=1, warm_up=0.6, first_weight=first)


def _usual(asked: Settings, facts: Facts) -> VaeRecipe:
    shape, count, custom = facts.shape, facts.images, facts.custom
    height, width, channels = shape
    common = common_choices(asked, facts)
    minutes, steps = common["minutes"], asked.layers or 1 if asked.model == CHAINED else 1
    views = count * asked.epochs if asked.epochs else DENSE_IMAGES_A_MINUTE * (minutes or 0)
    likelihood = asked.likelihood or ("bernoulli" if facts.binary else "logistic")
    small = height * width <= (64 if likelihood == "bernoulli" else 32) ** 2
    network = asked.network or ("dense" if channels == 1 and small else "conv")

    discrete, samples = asked.model in DISCRETE, asked.bound_samples or 1
    if discrete and not asked.latents:
        bits = min(DISCRETE_BITS, math.prod(shape))
        asked = replace(asked, latents=math.ceil(bits / math.log2(asked.categories or 2)))

    architecture: Dense | Convolutional
    if network == "dense":
        check_dense(shape)
        cost = max(1, math.prod(shape) / 784) * (1 if likelihood == "bernoulli" else 2)
        views /= 1 if asked.epochs else cost * steps
        architecture, batch_size, learning_rate = _dense(views, count)
        if steps > 1:
            architecture, batch_size, learning_rate = Dense(256, 0, 0), 128, 3e-3
        usual = 24 if views < BRIEF_VIEWS else 32
        if asked.conditional:  # A shorter code leaves the prior less room to stray from a class.
            usual = 12
        elif steps > 1 or asked.model == "mmd-vae":
            usual = 64 if steps == 1 else STEP_LATENTS * steps
        latents = asked.latents or min(usual, math.prod(shape) * steps)
    else:
        local = likelihood != "bernoulli" and not (custom or discrete or steps > 1)
        cell, local, latents = _cells(shape, asked.latents, local)
        architecture = _convolutional(cell, max(height, width), local, count, views)
        batch_size, learning_rate = 32, 2e-3
        latents = asked.latents or (STEP_LATENTS * steps if steps > 1 else latents)
    if latents % steps:
        raise InputError(
            f"The {steps} steps share the latents evenly, so they cannot be {latents}."
        )
    if _runs(asked.estimator, latents, asked.categories, samples) > MAX_RUNS:
        raise InputError(
            f"{asked.estimator} would decode each image more than {MAX_RUNS:,} times a step, for "
            f"{latents:,} latents. Use fewer --latents, --categories or --bound-samples, or "
            "another estimator."
        )
    batch_size = min(count, asked.batch_size or min(batch_size, max(16, count // 128 * 8)))
    learning_rate = asked.learning_rate or learning_rate
    prior, components = asked.prior or "mixture", max(1, min(count // 100, 256, 8192 // latents))
    if classes := len(common.get("classes", ())):
        components = classes * max(1, components // classes)
    # On few images a second component learns to explain each pixel alone, and the code collapses.
    mixed = likelihood == "logistic" and network == "dense" and count >= 2000 and not custom
    return VaeRecipe(
        **common,
        likelihood=likelihood,
        likelihood_components=2 if mixed else 1,
        prior=prior,
        prior_components=components if prior == "mixture" else 1,
        network=network,
        architecture=architecture,
        custom=custom,
        centring="pixel" if count >= 1000 and channels == 1 else "channel",
        latents=latents,
        beta=asked.beta or 1.0,
        warm_up=0.3 if views < BRIEF_VIEWS else 0.1,
        bound_samples=samples,
        batch_size=batch_size,
        lanes=1 if views < BRIEF_VIEWS else 2,  # A second lane takes time to compile.
        learning_rate=learning_rate,
        weight_decay=min(1.0, batch_size / (count * learning_rate * DECAY_EPOCHS)),
        categories=asked.categories,
        estimator=asked.estimator or (_estimator(asked.categories, samples) if discrete else None),
        layers=asked.layers,
        gamma=asked.gamma,
    )


def _runs(estimator: str | None, latents: int, categories: int | None, samples: int) -> int:
    """How often the exhaustive estimators repeat the bound."""
    if estimator == "enumerate":
        return (categories or 2) ** min(latents * samples, 64)
    return latents * samples if estimator == "measure-valued" else 1


def _estimator(categories: int | None, samples: int) -> str:
    """The unbiased one that measures best."""
    return "vimco" if samples > 1 else "leave-one-out" if categories else "disarm"


def _dense(views: float, count: int) -> tuple[Dense, int, float]:
    """The network, batch size and learning rate for a run that will see this many images."""
    if views < BRIEF_VIEWS and count >= 2000:
        return Dense(256, 1, 1), 128, 7e-3
    views = min(views, 150 * count)  # A larger network would only memorise a small set.
    if views < 1.5e6:
        return Dense(256, 1, 1), 128, 4e-3
    if views < 6e6:
        return Dense(224, 2, 3), 256, 3e-3
    return Dense(256, 2, 4), 256, 2.5e-3


def _cells(shape: Shape, latents: int | None, local: bool) -> tuple[int, bool, int]:
    """The side of a cell, whether cells have their own latents, and how many there are in all."""
    side = max(shape[:2])
    if local:
        cell = min(32, max(2, _power_of_two(side / (4 if side <= 32 else 8))))
        cells, room = math.ceil(shape[0] / cell) * math.ceil(shape[1] / cell), cell**2 * shape[2]
        share = max(1, room // 8)
        latents = latents or cells * min(share, max(4, 512 // cells))
        if latents % cells == 0 and min(4, share) <= latents // cells < room:
            return cell, True, latents
    return max(2, _power_of_two(side / 4)), False, latents or 32


def _convolutional(cell: int, side: int, local: bool, count: int, views: float) -> Convolutional:
    halvings = cell.bit_length() - 1
    # Layers at half the full size move much memory for little gain, so the first stride is 4.
    strides = (4, *[2] * (halvings - 2)) if side > 16 and halvings > 1 else (2,) * halvings
    breadth = 8 if views < 3e6 and side > 16 else 16
    channels = tuple(min(8 * breadth, breadth * reach) for reach in accumulate(strides, mul))
    # Blocks that see the whole image only memorise a small set.
    depth = 0 if local and count < 5000 else 1
    return Convolutional(strides, channels, width=256, depth=depth, local=local)


def _power_of_two(at_least: float) -> int:
    return 2 ** max(0, math.ceil(math.log2(at_least)))
