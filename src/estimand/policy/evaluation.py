"""A policy's return, without exploring, on episodes that training never met."""

from typing import NamedTuple

import numpy as np

from estimand.acting.agent import Actor
from estimand.errors import DivergedError, check_whole
from estimand.estimate import Estimate, Results
from estimand.policy.environments import Lqr
from estimand.policy.loop import History
from estimand.policy.recipe import Recipe
from estimand.policy.rollouts import Simulated
from estimand.policy.updating import EVALUATION, first_actor
from estimand.policy.worlds import World
from estimand.training.compiling import seeded_key

FEWEST, USUAL, MOST_STEPS_A_BLOCK = 10, 100, 2_000_000


class Played(NamedTuple):
    returns: np.ndarray
    lengths: np.ndarray


def play(world: World, actor: Actor, episodes: int, seed: int, stream: int = 0) -> Played:
    """The same `seed` and `stream` give every policy the same first states."""
    block, parts = max(1, min(USUAL, MOST_STEPS_A_BLOCK // world.task.horizon)), []
    for number, done in enumerate(range(0, episodes, block)):
        # In JAX every block has one size, since each size is compiled for.
        count = block if isinstance(world, Simulated) else min(block, episodes - done)
        parts.append(world.scores(actor, seeded_key(seed, EVALUATION, stream, number), count))
    return Played(
        *(np.concatenate(own, dtype=float)[:episodes] for own in zip(*parts, strict=True))
    )


def play_enough(world: World, actor: Actor, steps: int, seed: int) -> Played:
    """100 episodes. In Gymnasium, from 10 up, only as many as take a tenth of the `steps`."""
    if isinstance(world, Simulated):
        return play(world, actor, USUAL, seed)
    first = play(world, actor, FEWEST, seed)
    more = min(USUAL, int(steps / 10 / first.lengths.mean())) - FEWEST
    if more <= 0:
        return first
    return Played(*map(np.append, first, play(world, actor, more, seed, stream=1)))


def measure(
    world: World, recipe: Recipe, actor: Actor, history: History, episodes: int | None, seed: int
) -> Results:
    if episodes is None:
        played = play_enough(world, actor, recipe.steps, seed)
    else:
        check_whole("episodes", episodes, 1, 1_000_000)
        played = play(world, actor, episodes, seed)
    if not np.isfinite(played.returns).all():
        raise DivergedError(
            f"The return of {recipe.method}'s policy is not finite in "
            f"{np.sum(~np.isfinite(played.returns))} of {len(played.returns)} episodes of "
            f"{world.task.name}. Check its rewards, or try a shorter --horizon or smaller steps."
        )
    figures = {"return": Estimate.of_mean(played.returns)}
    few = len(played.returns) if isinstance(world, Simulated) else min(FEWEST, len(played.returns))
    untrained = play(world, first_actor(recipe.agent, recipe.seed), few, seed).returns
    if np.isfinite(untrained).all():
        figures["untrained_return"] = Estimate.of_mean(untrained)
    if isinstance(regulator := world.task.environment, Lqr):
        figures["optimal_return"] = Estimate(regulator.optimal_return())
    figures |= {
        "episode_length": Estimate.of_mean(played.lengths, "steps"),
        "steps": Estimate(history.steps),
        "updates": Estimate(history.updates),
        "rejected_updates": Estimate(history.rejected),
        "train_seconds": Estimate(history.seconds, unit="s"),
    }
    facts = {"environment": world.task.name, "horizon": world.task.horizon, "evaluation_seed": seed}
    facts |= {"evaluation_episodes": len(played.returns), "threshold": world.task.threshold}
    return Results(figures, recipe.summary() | facts, _warnings(world, recipe, history, played))


def _warnings(world: World, recipe: Recipe, history: History, played: Played) -> list[str]:
    found, task = [], world.task
    if not history.updates:
        found.append(
            f"One update of {recipe.method} takes {history.batch:,} steps, more than the "
            f"{recipe.steps:,} allowed, so this policy is untrained. Raise --steps."
        )
    if history.broken:
        found.append(
            f"{history.broken:,} of {history.updates:,} updates were not finite, and were "
            "rejected. Check the environment's observations and rewards."
        )
    if task.hosted and task.hosted.endless and played.lengths.max() >= task.horizon:
        found.append(
            f"{task.name} states no time limit, so episodes were cut at {task.horizon:,} steps. "
            "Choose the limit with --horizon."
        )
    return found


def verdict(results: Results) -> list[str]:
    found, recipe = results["return"], results.recipe
    sentences = [
        f"After {results['steps'].digits} steps of {recipe['method']}, the mean return is "
        f"{found.digits}, over {recipe['evaluation_episodes']:,} new episodes without exploring."
    ]
    if before := results.get("untrained_return"):
        noise = 2 * np.hypot(found.stderr or 0, before.stderr or 0)
        gained = found.value - before.value > noise
        sentences.append(
            f"Untrained it was {before.digits}."
            if gained
            else f"That is no better than the {before.digits} of the untrained policy. Try more "
            "steps, or rewards that come sooner."
        )
    if best := results.get("optimal_return"):
        sentences.append(f"The best that any policy can expect is {best.digits}.")
    if (threshold := recipe["threshold"]) is not None:
        reached = "reaches" if found.value >= threshold else "falls short of"
        sentences.append(f"It {reached} the {threshold:,g} at which the task counts as solved.")
    return [
        *sentences,
        "This is one seed, and the error is over episodes. Another may end elsewhere.",
    ]
