"""What a user may ask of a run. It is checked before any image is read or JAX is imported."""

from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

from estimand.errors import MAX_SEED, InputError, check_choice, check_positive, check_whole


class Variant(NamedTuple):
    """A model is a family with other defaults."""

    family: str
    defaults: dict[str, Any]


def _gan(loss: str, penalty: str = "none", **more: Any) -> Variant:
    return Variant("gan", {"loss": loss, "penalty": penalty} | more)


MODELS = {
    "vae": Variant("vae", {}),
    "iwae": Variant("vae", {"bound_samples": 5}),
    "beta-vae": Variant("vae", {"beta": 4.0}),
    "beta-tc-vae": Variant("vae", {"beta": 6.0}),
    "factor-vae": Variant("vae", {"gamma": 20.0}),
    "dip-vae": Variant("vae", {"gamma": 20.0}),
    "bernoulli-vae": Variant("vae", {}),
    "categorical-vae": Variant("vae", {"categories": 8}),
    "mmd-vae": Variant("vae", {"beta": 0.1}),
    "hierarchical-vae": Variant("vae", {"layers": 2}),
    "sequential-vae": Variant("vae", {"layers": 4}),
    "gan": Variant("gan", {}),
    "mm-gan": _gan("minimax"),
    "ns-gan": _gan("non-saturating"),
    "ls-gan": _gan("least-squares"),
    "wgan": _gan("wasserstein", "clip", critic_steps=5),
    "wgan-gp": _gan("wasserstein", "gp", critic_steps=5),
    "dragan": _gan("non-saturating", "dragan"),
    "began": _gan("equilibrium"),
    "dcgan": _gan("non-saturating", batch_norm=True, network="conv"),
    "aae": Variant("aae", {}),
}
DISCRETE = ("bernoulli-vae", "categorical-vae")
INDEPENDENT = ("beta-tc-vae", "factor-vae", "dip-vae")
DISENTANGLING = ("beta-vae", *INDEPENDENT)
BINARY_ONLY = ("disarm", "measure-valued")
BIASED = ("gumbel-softmax", "straight-through", "reinmax")
PIXEL_ESTIMATORS = (*BIASED, "disarm", "leave-one-out")
ESTIMATORS = (
    *("leave-one-out", "vimco", "rebar", "relax", "nvil", "score", "enumerate"),
    *BINARY_ONLY,
    *BIASED,
)
CHOICES = {
    "model": tuple(MODELS),
    "likelihood": ("bernoulli", "logistic", "gaussian"),
    "prior": ("mixture", "normal", "uniform", "ring", "swiss-roll"),
    "estimator": ESTIMATORS,
    "network": ("dense", "conv"),
    "loss": (
        *("non-saturating", "minimax", "least-squares", "wasserstein"),
        *("hinge", "relativistic", "equilibrium"),
    ),
    "penalty": ("none", "spectral", "r1", "r1-r2", "gp", "dragan", "clip"),
}
WHOLE = {
    "seed": (0, MAX_SEED),
    "latents": (1, 4096),
    "categories": (2, 1024),
    "bound_samples": (1, 1000),
    "batch_size": (1, 65536),
    "layers": (2, 16),
    "critic_steps": (1, 100),
    "clusters": (2, 1000),
}
SWITCHES = ("conditional", "augment", "batch_norm", "classify")
_VAES, _GANS = ([n for n, v in MODELS.items() if v.family == kind] for kind in ("vae", "gan"))
# The settings that only some models have.
ONLY_FOR = {
    **dict.fromkeys(("beta", "bound_samples"), ("VAEs", _VAES)),
    **dict.fromkeys(("loss", "penalty", "critic_steps", "augment", "batch_norm"), ("GANs", _GANS)),
    "momentum": ("GANs", _GANS),
    **dict.fromkeys(("clusters", "classify"), ("aae", ["aae"])),
    "likelihood": ("VAEs and GANs", _VAES + _GANS),
    "prior": ("VAEs and aae", [*_VAES, "aae"]),
    "estimator": ("bernoulli-vae, categorical-vae and GANs", [*DISCRETE, *_GANS]),
    "gamma": ("factor-vae and dip-vae", ["factor-vae", "dip-vae"]),
    "categories": ("categorical-vae", ["categorical-vae"]),
    "layers": ("hierarchical-vae and sequential-vae", ["hierarchical-vae", "sequential-vae"]),
}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Whatever is left open is chosen from the images and the budget.

    Args:
        model: vae (default), gan or aae.
            VAEs: iwae, mmd-vae, hierarchical-vae, sequential-vae.
            Disentangling VAEs: beta-vae, beta-tc-vae, factor-vae, dip-vae.
            Discrete VAEs: bernoulli-vae, categorical-vae.
            GANs: mm-gan, ns-gan, ls-gan, wgan, wgan-gp, dragan, began, dcgan.
        minutes: The time for training. By default 0.6 to 5, by the amount of data.
        epochs: Passes over the images, in place of minutes. Repeatable from the seed.
        seed: Where the random numbers start (default 0).
        conditional: Learn from the labels too, so that samples of one class can be drawn.
        likelihood: bernoulli (default for binary images), logistic (for others) or gaussian.
        prior: For VAEs mixture (default), normal, or for discrete codes uniform. For aae normal
            (default), ring or swiss-roll.
        network: dense or conv.
        latents: How many make up an image's code.
        batch_size: Images a step.
        learning_rate: The peak step size.
        beta: The weight of the rate in a VAE's objective (default 1; 4 for beta-vae). For
            beta-tc-vae, that of the latents' total correlation (6).
        gamma: The weight of the penalty on dependent latents in factor-vae and dip-vae (20).
        bound_samples: Draws of the code in a VAE's objective (default 1; 5 for iwae and vimco).
        categories: How many values each latent of categorical-vae can take (default 8).
        estimator: For discrete codes, and a GAN's binary pixels.
            Unbiased: disarm, leave-one-out, vimco, rebar, relax, nvil, score, measure-valued,
            enumerate. Biased: gumbel-softmax, straight-through, reinmax.
        layers: The stochastic layers of hierarchical-vae (2), or the steps of sequential-vae (4).
        loss: non-saturating, minimax, least-squares, wasserstein, hinge, relativistic, equilibrium.
        penalty: What restrains a GAN's critic: spectral, r1, r1-r2, gp, dragan, clip or none.
        critic_steps: The critic's steps for each of the generator's.
        momentum: Adam's first decay rate in a GAN, from 0 to below 1 (0 for gan, else 0.5).
        augment: Whether a GAN's critic sees images shifted and cut. By default, for small sets.
        batch_norm: Whether a GAN's critic has batch normalisation.
        clusters: Give aae a categorical code with this many values, found without labels.
        classify: Make aae a classifier too. By default, if only some of the images have labels.
    """

    model: str | None = None
    minutes: float | None = None
    epochs: float | None = None
    seed: int | None = None
    conditional: bool | None = None
    likelihood: str | None = None
    prior: str | None = None
    network: str | None = None
    latents: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    beta: float | None = None
    gamma: float | None = None
    bound_samples: int | None = None
    categories: int | None = None
    estimator: str | None = None
    layers: int | None = None
    loss: str | None = None
    penalty: str | None = None
    critic_steps: int | None = None
    momentum: float | None = None
    augment: bool | None = None
    batch_norm: bool | None = None
    clusters: int | None = None
    classify: bool | None = None

    def __post_init__(self) -> None:
        for name, value in self.given().items():
            if name in CHOICES:
                check_choice(name, value := str(value).lower(), CHOICES[name])
            elif name in WHOLE:
                check_whole(name, value, *WHOLE[name])
                value = int(value)
            elif name in SWITCHES:
                if value not in (True, False):
                    raise InputError(f"{name} must be True or False; got {value!r}.")
                value = bool(value)
            elif name == "momentum":
                if not (isinstance(value, Real) and 0 <= (value := float(value)) < 1):
                    raise InputError(f"momentum must be from 0 to below 1; got {value!r}.")
            else:
                check_positive(name, value)
                value = float(value)
            object.__setattr__(self, name, value)  # Plain values, as JSON will store them.
        if self.minutes and self.epochs:
            raise InputError("Give the budget in minutes or in epochs, not in both.")

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}

    def with_model_defaults(self) -> "Settings":
        """The settings of a new run, which must suit its model."""
        model = self.model or "vae"
        for name in self.given():
            if name in ONLY_FOR and model not in ONLY_FOR[name][1]:
                raise InputError(
                    f"{name} is for {ONLY_FOR[name][0]}; got {model}. Leave it out, or change the "
                    "model."
                )
        family, defaults = MODELS[model]
        samples: dict[str, Any] = {"bound_samples": 5} if self.estimator == "vimco" else {}
        whole = replace(self, **(defaults | samples | self.given()))
        checks = {
            "vae": whole._unlike_a_vae,
            "gan": whole._unlike_a_gan,
            "aae": whole._unlike_an_aae,
        }
        if unsuited := next(checks[family](model), None):
            raise InputError(unsuited)
        return whole

    def for_labels(self, labels: Collection[Any]) -> "Settings":
        """By default aae classifies if only some images have labels. `labels` are distinct."""
        if self.model != "aae" or self.classify is not None or self.clusters or self.conditional:
            return self
        return replace(self, classify="" in labels and len(labels) > 2)

    @property
    def learns_classes(self) -> bool:
        return bool(self.conditional or self.classify)

    def _unlike_a_vae(self, model: str) -> Iterator[str]:
        other = "uniform" if model in DISCRETE else "normal"
        if self.prior not in (None, "mixture", other):
            yield f"The prior of {model} is mixture or {other}; got {self.prior}."
        if self.estimator in BINARY_ONLY and model != "bernoulli-vae":
            yield f"{self.estimator} is for bernoulli-vae; got {model}. Try leave-one-out."
        if self.estimator == "vimco" and self.bound_samples == 1:
            yield "vimco compares several samples, so bound_samples must be 2 or more; got 1."
        if self.conditional and (model in (*DISCRETE, "hierarchical-vae") or self.prior == other):
            yield (
                "A conditional VAE gives each class its own part of a mixture of Gaussians, which "
                f"{model} with this prior lacks. Try --model vae, with the default prior."
            )

    def _unlike_a_gan(self, model: str) -> Iterator[str]:
        if self.likelihood == "logistic":
            yield "A GAN draws 0 or 1 (bernoulli), or any shade (gaussian); got logistic."
        if self.estimator not in (None, *PIXEL_ESTIMATORS):
            yield f"A GAN's estimator is {', '.join(PIXEL_ESTIMATORS)}; got {self.estimator}."
        if self.batch_norm and self.estimator not in (None, *BIASED):
            yield f"{self.estimator} scores images singly, and batch norm mixes them. Try reinmax."
        if model == "dcgan" and self.network == "dense":
            yield "dcgan is convolutional; got --network dense. Try ns-gan with --batch-norm."
        if self.batch_size is not None and self.batch_size < 4:
            yield f"A GAN needs a batch size of 4 or more; got {self.batch_size}."
        if self.conditional and self.loss == "equilibrium":
            yield "The critic of began only reconstructs, and so knows no class. Try --model gan."

    def _unlike_an_aae(self, model: str) -> Iterator[str]:
        if self.prior in ("mixture", "uniform"):
            yield f"The prior of aae is normal, ring, swiss-roll or your own; got {self.prior}."
        if self.prior in ("ring", "swiss-roll") and self.latents not in (None, 2):
            yield f"The {self.prior} prior has 2 latents; got {self.latents}. Leave latents out."
        if sum(map(bool, (self.conditional, self.clusters, self.classify))) > 1:
            yield "Give aae at most one of conditional, clusters and classify."


@dataclass(frozen=True)
class Effort:
    """How much work goes into the NLL, by importance sampling and by annealing."""

    nll_samples: int = 1000
    nll_images: int | None = None
    ais: bool = False
    ais_steps: int = 500
    ais_images: int | None = None

    def __post_init__(self) -> None:
        check_whole("nll_samples", self.nll_samples, 1, 1_000_000)
        check_whole("ais_steps", self.ais_steps, 1, 1_000_000)
        for name in ("nll_images", "ais_images"):
            if (count := getattr(self, name)) is not None:
                check_whole(name, count, 2, 10**9)
