"""A policy's folder: its files and their format."""

from dataclasses import asdict
from pathlib import Path

import numpy as np

from estimand.acting.actions import Box, Discrete
from estimand.acting.agent import Actor, Agent
from estimand.acting.networks import Linear, Neural
from estimand.acting.observations import Choices, Numbers, Parts
from estimand.acting.primitives import Primitive
from estimand.policy.environments import BUILT_IN
from estimand.policy.loop import History
from estimand.policy.recipe import Recipe
from estimand.storage import read_arrays, write_arrays
from estimand.storage.files import must_be_whole
from estimand.storage.folders import MANIFEST, WEIGHTS, check_finished
from estimand.storage.manifests import read_manifest, write_manifest
from estimand.storage.records import from_record, to_record
from estimand.storage.trees import named_arrays, with_named_arrays

FORMAT, FORMAT_VERSION = "estimand policy", 1
CHECKPOINT = "checkpoint.safetensors"
# Their names and fields are part of the format.
STORED = (
    *(Recipe, Agent, Linear, Neural, Primitive, Numbers, Choices, Parts, Box, Discrete),
    *BUILT_IN.values(),
)


def write_recipe(folder: Path, recipe: Recipe) -> None:
    write_manifest(folder / MANIFEST, FORMAT, FORMAT_VERSION, {"settings": to_record(recipe)})


def read_recipe(folder: Path) -> Recipe:
    record = read_manifest(folder / MANIFEST, FORMAT, FORMAT_VERSION)
    with must_be_whole(folder / MANIFEST):
        return Recipe(**vars(from_record(record["settings"], STORED)))


def write_weights(folder: Path, actor: Actor, history: History) -> None:
    write_arrays(folder / WEIGHTS, named_arrays(actor), asdict(history))


def read_weights(folder: Path, agent: Agent) -> tuple[Actor, History]:
    check_finished(folder)
    arrays, record = read_arrays(folder / WEIGHTS)
    with must_be_whole(folder / WEIGHTS):
        return with_named_arrays(agent.start(np.random.default_rng(0)), arrays), History(**record)
