"""All that is settled before training starts, and the choices that settle it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from estimand.acting.agent import Agent
from estimand.acting.networks import Form, Linear, Neural
from estimand.acting.primitives import Primitive
from estimand.errors import InputError, check_choice, check_seed, check_whole
from estimand.policy.environments import Environment
from estimand.policy.methods import Method, find_method
from estimand.policy.task import Task
from estimand.storage.records import to_record

FORMS: dict[str, Form] = {"linear": Linear(), "neural": Neural(), "primitive": Primitive()}
DEFAULT_STEPS, MAX_STEPS = 100_000, 10**9


class Request(NamedTuple):
    """What the user asked for. None leaves the choice open."""

    method: str | Method | None
    policy: str | Form | None
    demonstration: ArrayLike | None
    steps: int | None
    seed: int | None
    settings: Mapping[str, Any]


@dataclass(frozen=True)
class Recipe:
    """`source` opens the task again, where an id or a built-in environment can."""

    task: str
    source: str | Environment | None
    horizon: int
    method: str
    settings: dict[str, Any]
    agent: Agent
    steps: int
    seed: int

    def summary(self) -> dict[str, Any]:
        form = vars(self.agent.form)
        shown = {k: form[k] for k in ("hidden", "bases", "noise", "normalise") if k in form}
        return to_record(
            {
                "environment": self.task,
                "horizon": self.horizon,
                "method": self.method,
                **self.settings,
                "policy": type(self.agent.form).__name__.lower(),
                **shown,
                "steps": self.steps,
                "seed": self.seed,
            }
        )

    def reopened(self) -> str | Environment:
        # Gymnasium imports whatever stands before a colon, which a stored file must not decide.
        if self.source is None or (isinstance(self.source, str) and ":" in self.source):
            raise InputError(
                f"The code of {self.source or self.task} is not stored. Pass it again, as the "
                "environment."
            )
        return self.source

    def check_fits(self, task: Task) -> None:
        for name in ("observations", "actions"):
            if (own := getattr(self.agent, name)) != (other := getattr(task, name)):
                raise InputError(
                    f"The policy has the {name} of {self.task}, {own!s:.200}; {task.name} has "
                    f"{other!s:.200}. Use the environment that it learnt in."
                )


def choose_recipe(task: Task, asked: Request) -> tuple[Recipe, Method]:
    steps, seed = DEFAULT_STEPS if asked.steps is None else asked.steps, asked.seed or 0
    steps = int(steps) if isinstance(steps, float) and steps % 1 == 0 else steps
    check_whole("steps", steps, 1, MAX_STEPS)
    check_seed(seed)
    name, method = find_method("trpo" if asked.method is None else asked.method)
    if unknown := sorted(set(asked.settings) - set(method.settings())):
        raise InputError(
            f"{name} has the settings {', '.join(method.settings())}; got {unknown[0]}. "
            "Leave it out."
        )
    form = _form(task, method, asked.policy, asked.demonstration)
    agent = Agent(form, task.observations, task.actions)
    agent.start(np.random.default_rng(0))  # Refuses a form that does not fit the task.
    method = method.changed(**to_record(dict(asked.settings))).settled(task, agent, steps)
    facts = task.name, task.source, task.horizon, name, method.settings()
    return Recipe(*facts, agent, int(steps), int(seed)), method


def resumed_method(stored: Recipe, task: Task, asked: Request) -> Method:
    """The method of the stored run, if nothing that is asked for now goes against it."""
    stored.check_fits(task)
    name, method = find_method(stored.method if asked.method is None else asked.method)
    was = vars(stored) | stored.settings | {"policy": stored.agent.form}
    now = {"task": task.name, "horizon": task.horizon, "source": task.source, "method": name}
    now |= {"steps": asked.steps, "seed": asked.seed, **asked.settings}
    if isinstance(asked.method, Method):
        now = (
            method.changed(**asked.settings).settled(task, stored.agent, stored.steps).settings()
            | now
        )
    if asked.policy is not None or asked.demonstration is not None:
        now["policy"] = _form(task, method, asked.policy, asked.demonstration)
    for setting, value in now.items():
        if value is not None and value != was.get(setting):
            raise InputError(
                f"The run began with {setting} {was.get(setting)!s:.200}, and cannot go on with "
                f"{value!s:.200}. Leave the setting out, or start a new run."
            )
    return method.changed(**stored.settings)


def _form(task: Task, method: Method, asked: Any, demonstration: ArrayLike | None) -> Form:
    def named(policy: Any) -> Form:
        if not isinstance(policy, Form):
            check_choice("policy", policy := str(policy).lower(), FORMS)
        return FORMS.get(policy, policy)

    suggested = named(getattr(task.environment, "policy", None) or method.form)
    form = suggested if asked is None else named(asked)
    if demonstration is not None and asked is None and not isinstance(form, Primitive):
        form = Primitive()
    if type(form) is type(suggested):  # What is left open comes from the task's suggestion.
        same_size = getattr(form, "bases", None) == getattr(suggested, "bases", None)
        open_ = {name for name, value in vars(form).items() if value is None}
        form = replace(
            form, **{k: getattr(suggested, k) for k in open_ if same_size or k != "pushes"}
        )
        if isinstance(form, Primitive) and form.pushes is None and demonstration is None:
            demonstration = getattr(task.environment, "demonstration", None)
    if demonstration is not None:
        if not isinstance(form, Primitive):
            raise InputError("Only a primitive starts from a demonstration. Leave one of them out.")
        form = form.imitating(demonstration)
    scalable = method.normalises and not (task.observations.one_hot or isinstance(form, Primitive))
    return replace(
        form,
        noise=form.noise or 0.8,
        learn_noise=method.explores and form.learn_noise is not False,
        normalise=scalable if form.normalise is None else form.normalise,
    )
