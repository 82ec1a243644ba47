"""The ranges that a trial's settings are drawn from: wide, narrow, or from a TOML file."""

import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from estimand.errors import InputError, check_choice
from estimand.runs.settings import CHOICES, MODELS, ONLY_FOR, SWITCHES, WHOLE, Settings

FIXED = ("model", "minutes", "epochs", "seed")  # The study sets these, alike for all.
NAMES = tuple(field.name for field in fields(Settings) if field.name not in FIXED)
PRESETS = ("narrow", "wide")
RangeSource = str | os.PathLike[str] | Mapping[str, Any]


@dataclass(frozen=True)
class Between:
    """Whole numbers, if the ends are."""

    low: float
    high: float
    log: bool = False

    def at(self, share: float) -> float:
        whole = isinstance(self.low, int)
        low, high = self.low - whole / 2, self.high + whole / 2
        value = low * (high / low) ** share if self.log else low + (high - low) * share
        return min(self.high, max(self.low, round(value) if whole else float(f"{value:.3g}")))

    @property
    def extremes(self) -> tuple[Any, ...]:
        return self.low, self.high

    def __str__(self) -> str:
        return f"{self.low:.3g} to {self.high:.3g}{', on a log scale' * self.log}"


@dataclass(frozen=True)
class OneOf:
    extremes: tuple[Any, ...]

    def at(self, share: float) -> Any:
        return self.extremes[int(share * len(self.extremes))]

    def __str__(self) -> str:
        return " or ".join(map(str, self.extremes))


Space = dict[str, Between | OneOf]


@dataclass(frozen=True)
class Ranges:
    """A preset, changes for every model that has the setting, and changes for single models."""

    preset: str
    shared: Space
    own: dict[str, Space]

    def for_model(self, model: str, usual_rate: float) -> Space:
        space: Space = {
            "learning_rate": Between(1e-5, 1e-2, log=True),
            "momentum": Between(0.0, 0.99),
            "critic_steps": OneOf((1, 5)),
            "batch_norm": OneOf((False, True)),
        }
        if self.preset == "narrow":
            rates = Between(usual_rate / 3, usual_rate * 3, log=True)
            space = {"learning_rate": rates, "momentum": Between(0.0, 0.5)}
        suited = {name: x for name, x in (space | self.shared).items() if _has(model, name)}
        return suited | self.own.get(model, {})


def read_ranges(source: RangeSource) -> Ranges:
    if isinstance(source, str) and source.lower() in PRESETS:
        return Ranges(source.lower(), {}, {})
    if not isinstance(source, Mapping):
        try:
            source = tomllib.loads(Path(source).expanduser().read_text("utf-8-sig"))
        except (OSError, ValueError) as error:
            raise InputError(
                f"ranges must be wide, narrow or a TOML file in UTF-8; got {source} ({error})."
            ) from error
    entries = _tidied(source)
    check_choice("preset", preset := str(entries.pop("preset", "narrow")).lower(), PRESETS)
    models = [name for name in entries if name.replace("_", "-") in MODELS]
    own = {name.replace("_", "-"): _space(entries.pop(name)) for name in models}
    return Ranges(preset, _space(entries), own)


def _has(model: str, setting: str) -> bool:
    return setting not in ONLY_FOR or model in ONLY_FOR[setting][1]


def _tidied(table: Any) -> dict[str, Any]:
    if not isinstance(table, Mapping):
        raise InputError(f"A model's ranges must be a table, such as [wgan]; got {table!r:.100}.")
    tidy = {str(name).strip().lower().replace("-", "_"): value for name, value in table.items()}
    if len(tidy) < len(table):
        raise InputError(f"The ranges give one name in two spellings, among {', '.join(table)}.")
    return tidy


def _space(table: Any) -> Space:
    return {name: _range(name, given) for name, given in _tidied(table).items()}


def _range(name: str, given: Any) -> Between | OneOf:
    if name not in NAMES:
        raise InputError(
            f"The ranges may name a model, or one of {', '.join(NAMES)}; got {name!r}. The study "
            f"itself sets {', '.join(FIXED)}."
        )
    number = name not in (*CHOICES, *SWITCHES)
    forms = f"a value, {'{low = 1, high = 9, log = true} ' * number}or {{choices = [...]}}"
    values = list(given) if isinstance(given, list | tuple) else [given]
    if isinstance(given, Mapping):
        parts = _tidied(given)
        if number and set(parts) - {"log"} == {"low", "high"}:
            return _between(name, **parts)
        values = parts["choices"] if list(parts) == ["choices"] else []
    elif number and name not in WHOLE and len(values) == 2:
        raise InputError(f"{name} = {values} may be a range or two choices. Write {forms}.")
    if not isinstance(values, list | tuple) or not values:
        raise InputError(f"{name} must be {forms}; got {given!r:.100}.")
    return OneOf(tuple(_checked(name, value) for value in values))


def _between(name: str, low: Any, high: Any, log: Any = None) -> Between:
    low, high = _checked(name, low), _checked(name, high)
    log = name == "learning_rate" if log is None else log
    if low > high or not isinstance(log, bool) or (log and low <= 0):
        raise InputError(
            f"{name} needs low <= high, log true or false, and on a log scale low above 0; got "
            f"{low}, {high} and {log!r}."
        )
    return Between(low, high, log)


def _checked(name: str, value: Any) -> Any:
    return getattr(Settings(**{name: value}), name)
