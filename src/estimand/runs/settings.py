"""What a user may ask of a run. It is checked before any image is read or JAX is imported."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

from estimand.errors import MAX_SEED, InputError, check_choice, check_positive, check_whole

# A model is the VAE with other defaults.
MODELS: dict[str, dict[str, Any]] = {
    "vae": {},
    "iwae": {"bound_samples": 5},
    "beta-vae": {"beta": 4.0},
    "bernoulli-vae": {},
    "categorical-vae": {"categories": 8},
}
DISCRETE = ("bernoulli-vae", "categorical-vae")
BINARY_ONLY = ("disarm", "measure-valued")
ESTIMATORS = (
    *("leave-one-out", "vimco", "rebar", "relax", "nvil", "score", "enumerate", *BINARY_ONLY),
    *("gumbel-softmax", "straight-through", "reinmax"),
)
CHOICES = {
    "model": tuple(MODELS),
    "likelihood": ("bernoulli", "logistic", "gaussian"),
    "prior": ("mixture", "normal", "uniform"),
    "estimator": ESTIMATORS,
    "network": ("dense", "conv"),
}
WHOLE = {
    "seed": (0, MAX_SEED),
    "latents": (1, 4096),
    "categories": (2, 1024),
    "bound_samples": (1, 1000),
    "batch_size": (1, 65536),
}


@dataclass(frozen=True)
class Settings:
    """Each is chosen from the images and the budget where it is None. `train` describes them."""

    model: str | None = None
    minutes: float | None = None
    epochs: float | None = None
    seed: int | None = None
    likelihood: str | None = None
    prior: str | None = None
    network: str | None = None
    latents: int | None = None
    beta: float | None = None
    bound_samples: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    categories: int | None = None
    estimator: str | None = None

    def __post_init__(self) -> None:
        for name, value in self.given().items():
            if name in CHOICES:
                check_choice(name, value := str(value).lower(), CHOICES[name])
            elif name in WHOLE:
                check_whole(name, value, *WHOLE[name])
                value = int(value)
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
        if unsuited := next(self._unsuited(model), None):
            raise InputError(unsuited)
        samples: dict[str, Any] = {"bound_samples": 5} if self.estimator == "vimco" else {}
        return replace(self, **(MODELS[model] | samples | self.given()))

    def _unsuited(self, model: str) -> Iterator[str]:
        discrete = model in DISCRETE
        if self.estimator and not discrete:
            yield (
                f"An estimator is chosen for {' and '.join(DISCRETE)}; {model} has continuous "
                "codes, and pathwise gradients. Leave it out, or change the model."
            )
        if self.categories and model != "categorical-vae":
            yield f"categories is for categorical-vae; got {model}. Leave it out."
        if self.prior == ("normal" if discrete else "uniform"):
            other = "uniform" if discrete else "normal"
            yield f"The prior of {model} is mixture or {other}; got {self.prior}."
        if self.estimator in BINARY_ONLY and model != "bernoulli-vae":
            yield f"{self.estimator} is for bernoulli-vae; got {model}. Try leave-one-out."
        if self.estimator == "vimco" and self.bound_samples == 1:
            yield "vimco compares several samples, so bound_samples must be 2 or more; got 1."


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
