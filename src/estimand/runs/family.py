"""What a run needs of a family of models. `families` lists them."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from estimand.data import Images
from estimand.errors import InputError
from estimand.estimate import Estimate, Results
from estimand.models.latent import LatentModel
from estimand.networks.architectures import Shape
from estimand.runs.dataset import Dataset
from estimand.runs.recipe import Facts, Recipe
from estimand.runs.settings import Effort, Settings
from estimand.training.batches import Batches
from estimand.training.budget import Budget
from estimand.training.history import History
from estimand.training.loop import Learner


class Own(NamedTuple):
    """Parts that the user brings."""

    encoder: Any = None
    decoder: Any = None
    prior: np.ndarray | None = None  # Draws of it.

    @property
    def given(self) -> tuple[str, ...]:
        return tuple(name for name, part in self._asdict().items() if part is not None)

    @property
    def prior_fingerprint(self) -> str | None:
        return None if self.prior is None else hashlib.sha256(self.prior.tobytes()).hexdigest()

    def check_only(self, model: str | None, *allowed: str) -> None:
        if refused := [part for part in self.given if part not in allowed]:
            raise InputError(f"{model or 'vae'} cannot take your own {refused[0]}. Leave it out.")


class Loop(Protocol):
    """The training loop, with the run's checkpoints and progress bar. Each stage has a title."""

    def __call__(
        self, title: str, learner: Learner, batches: Batches, budget: Budget
    ) -> tuple[Any, History]: ...


def _no_own_parts(settings: Settings, shape: Shape, own: Own) -> None:
    own.check_only(settings.model)


@dataclass(frozen=True)
class Family:
    """Each function takes the family's own kind of recipe.

    Attributes:
        build: (recipe, some training pixels, own parts) to an untrained model.
        learn: (that model, recipe, dataset, loop) to the trained one, and its history.
        measure: (model, recipe, images, effort, seed, whether to show progress) to its own
            figures. A recipe entry "left_out" says which usual ones it cannot give, and why.
        yardsticks: (model, dataset) to figures that need the training images.
        warnings: (figures, recipe, history, the number of images evaluated).
        verdict: The sentences on its own figures.
        curves: For each panel of the report, each line's part and figure in the history.
        own_latents: How many latents the user's own parts fix, if they do. It refuses the parts
            that the model cannot take.
        check_resumed: Refuses own parts that a stored recipe did not begin with, if `build` cannot.
    """

    recipe: type[Recipe]
    choose: Callable[[Settings, Facts], Recipe]
    build: Callable[[Any, np.ndarray, Own], LatentModel]
    learn: Callable[[LatentModel, Any, Dataset, Loop], tuple[LatentModel, History]]
    measure: Callable[[LatentModel, Any, Images, Effort, int, bool], Results]
    warnings: Callable[[Mapping[str, Estimate], Any, History, int], list[str]]
    verdict: Callable[[Results], list[str]]
    curves: Mapping[str, Mapping[str, tuple[str, str]]]
    yardsticks: Callable[[LatentModel, Dataset], dict[str, Estimate]] = lambda model, dataset: {}
    own_latents: Callable[[Settings, Shape, Own], int | None] = _no_own_parts
    check_resumed: Callable[[Any, Own], None] = lambda recipe, own: None


def both_parts(figure: str) -> dict[str, tuple[str, str]]:
    """A panel with a training and a validation line."""
    return {part: (part, figure) for part in ("training", "validation")}
