"""What a user may ask of a run. It is checked before any image is read or JAX is imported."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from estimand.errors import InputError, check_choice, check_positive, check_whole

# A model is the VAE with other defaults.
MODELS: dict[str, dict[str, Any]] = {
    "vae": {},
    "iwae": {"bound_samples": 5},
    "beta-vae": {"beta": 4.0},
}
CHOICES = {
    "model": tuple(MODELS),
    "likelihood": ("bernoulli", "logistic", "gaussian"),
    "prior": ("mixture", "normal"),
    "network": ("dense", "conv"),
}
WHOLE = {
    "seed": (0, 2**63 - 1),
    "latents": (1, 4096),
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
        return replace(self, **(MODELS[self.model or "vae"] | self.given()))


@dataclass(frozen=True)
class Effort:
    """How much work goes into the importance-sampled NLL."""

    nll_samples: int = 1000
    nll_images: int | None = None

    def __post_init__(self) -> None:
        check_whole("nll_samples", self.nll_samples, 1, 1_000_000)
        if self.nll_images is not None:
            check_whole("nll_images", self.nll_images, 2, 10**9)


def check_seed(seed: int) -> None:
    check_whole("seed", seed, *WHOLE["seed"])
