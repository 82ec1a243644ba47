import time
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import estimand as es
from estimand.training import loop
from estimand.training.batches import Batches
from estimand.training.budget import Budget
from estimand.training.descent import Clock, Descent
from estimand.training.duel import Duel
from estimand.training.loop import Learner, run_loop

PIXELS = np.random.default_rng(0).integers(90, 111, (200, 2, 2, 1), np.uint8)
START = {"mean": np.zeros((), np.float32)}


def squared_error(weights, key, batch, progress):
    return jnp.mean((weights["mean"] + 0.01 * jax.random.normal(key) - batch / 100) ** 2), {}


def forgetful(loss):
    def with_memory(weights, memory, *arguments):
        value, figures = loss(weights, *arguments)
        return value, (memory, figures)

    return with_memory


def learner(loss=squared_error, target=1.0):
    descent = Descent(learning_rate=0.02, weight_decay=0, micro_batch=10)
    return Learner(
        descent.start(START),
        lambda *arguments: descent.step(forgetful(loss), *arguments),
        lambda state: state.weights,
        lambda weights: {"loss": abs(float(weights["mean"]) - target)},
    )


def fit(learner, budget=None, **options):
    batches = Batches(PIXELS, np.arange(200), 10, seed=0)
    return run_loop(learner, batches, budget or Budget(epochs=15), **options)


def test_it_finds_the_minimum_in_exactly_the_budgeted_steps():
    weights, history = fit(learner())
    assert weights["mean"] == pytest.approx(1, abs=0.01)
    assert history.step == 300


def test_the_best_weights_are_kept_and_not_the_last():
    weights, history = fit(learner(target=0.4))
    assert weights["mean"] == pytest.approx(0.4, abs=0.3)
    assert history.points[-1]["validation"]["loss"] > 0.55


def test_resuming_at_another_pace_ends_exactly_where_an_undisturbed_run_does(tmp_path, monkeypatch):
    def without_times(history):
        return [point | {"seconds": 0} for point in history.points]

    def interrupt(history):
        if history.step > 140:
            raise KeyboardInterrupt

    whole, whole_history = fit(learner())
    monkeypatch.setattr(loop, "CALL_STEPS", 5)
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        fit(learner(), checkpoint=tmp_path / "state", report=interrupt)
    steps = []
    resumed, history = fit(
        learner(), checkpoint=tmp_path / "state", report=lambda h: steps.append(h.step)
    )
    assert steps[0] > 140
    assert resumed == whole
    assert without_times(history) == without_times(whole_history)


def test_there_are_at_least_ten_checkpoints(tmp_path, monkeypatch):
    saved = []
    monkeypatch.setattr(
        loop, "write_arrays", lambda path, arrays, record: saved.append(record["step"])
    )
    fit(learner(), checkpoint=tmp_path / "state")
    assert len(set(saved)) >= 10


def test_a_budget_of_minutes_ends_on_time_with_its_schedule_complete(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    take = Batches.take

    def slow_take(self, first, steps, room):
        now[0] += 0.05 * steps + 10 * (first == 0)  # The first call compiles.
        return take(self, first, steps, room)

    monkeypatch.setattr(Batches, "take", slow_take)
    weights, history = fit(learner(), Budget(minutes=0.5))
    assert 29.5 <= history.seconds <= 30
    assert len(history.points) == loop.VALIDATIONS
    assert weights["mean"] == pytest.approx(1, abs=0.01)


def test_a_budget_that_is_already_spent_still_takes_a_step():
    assert 1 <= fit(learner(), Budget(minutes=1e-9))[1].step <= 3


def test_non_finite_steps_are_skipped_and_counted():
    def flaky(weights, key, batch, progress):
        poison = jnp.where((progress > 0.499) & (progress < 0.532), jnp.nan, 1.0)
        return poison * squared_error(weights, key, batch, progress)[0], {}

    _, history = fit(learner(flaky))
    assert history.skipped_steps == 10
    assert history.points[-1]["validation"]["loss"] < 0.02


def test_persistent_non_finite_steps_stop_the_run_with_the_cause():
    with pytest.raises(es.DivergedError, match=r"step 50, .* in a row: gradient_norm was inf"):
        fit(learner(lambda weights, *_: (jnp.sqrt(weights["mean"]), {})))


def test_micro_batches_give_the_gradient_of_the_whole_batch():
    def loss(weights, key, batch, progress):
        return jnp.mean((weights["mean"] - batch) ** 2), {}

    def figures(micro_batch):
        descent = Descent(0.1, 0, micro_batch)
        clock = Clock(jnp.int32(0), jnp.float32(0))
        return descent.step(
            forgetful(loss), descent.start(START), PIXELS[:12], jax.random.key(0), clock
        )[1]

    assert jax.tree.map(float, figures(5)) == pytest.approx(jax.tree.map(float, figures(12)))


@given(st.integers(1, 30), st.integers(1, 30), st.integers(0, 30))
def test_each_epoch_holds_each_image_once_however_the_steps_are_taken(count, size, cut):
    batches = Batches(np.arange(60, dtype=np.uint8)[:, None], 2 * np.arange(count), size, seed=1)
    whole = batches.take(0, 31, 31).ravel()
    np.testing.assert_array_equal(
        batches.take(cut, 31 - cut, 31 - cut).ravel(), whole[cut * size :]
    )
    epochs = whole[: len(whole) // count * count].reshape(-1, count)
    assert (np.sort(epochs) == 2 * np.arange(count)).all()


def test_a_learner_that_keeps_its_best_survives_steps_that_stay_non_finite():
    def doomed(weights, key, batch, progress):
        return jnp.where(progress > 0.5, jnp.nan, 1) * squared_error(weights, key, batch, 0)[0], {}

    weights, history = fit(replace(learner(doomed), keeps_best=True))
    assert 0.5 < history.progress < 1 and weights["mean"] == pytest.approx(1, abs=0.1)


def test_in_a_duel_the_model_moves_on_every_third_step_and_the_critic_is_clipped():
    def rising(rival, weights, memory, *_):
        return -weights["mean"], (memory, {})

    descent = Descent(learning_rate=0.3, weight_decay=0, micro_batch=10)
    duel = Duel(descent, descent, critic_steps=3, averaging=1.0, clip=0.1)
    step, state, means = jax.jit(partial(duel.step, rising, rising)), duel.start(START, START), []
    for at in range(7):
        state, _ = step(state, PIXELS[:2], jax.random.key(0), Clock(at, 0.0))
        means.append(float(state.model.weights["mean"]))
    assert (np.diff(means) > 0).tolist() == [False, False, True] * 2
    assert state.critic.weights["mean"] == pytest.approx(0.1)
    assert duel.weights(state)["mean"] == pytest.approx(np.mean(means))


@pytest.mark.parametrize(("count", "size"), [(32, 8), (23, 23), (4, 4)])
def test_a_micro_batch_keeps_enough_images_together(count, size):
    descent = Descent(0.1, 0.0, micro_batch=2, lanes=1, least=8)

    def loss(weights, memory, key, batch, progress):
        return (weights * batch).mean(), (None, {"size": jnp.float32(len(batch))})

    state, clock = descent.start(np.ones(1, "f")), Clock(0, 0.0)
    _, figures = descent.step(loss, state, np.ones(count, "f"), jax.random.key(0), clock)
    assert figures["size"] == pytest.approx(size if jax.default_backend() == "cpu" else count)
