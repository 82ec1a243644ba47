import gymnasium
import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import estimand as es
from estimand.acting.agent import Agent, Scaling
from estimand.policy import Batting, CartPole, Linear, Lqr, Pendulum, Primitive
from estimand.policy.environments import batting
from estimand.policy.evaluation import play
from estimand.policy.rollouts import Simulated
from estimand.policy.task import open_task


@pytest.mark.parametrize(
    ("name", "own"), [("CartPole-v1", CartPole()), ("Pendulum-v1", Pendulum())]
)
def test_step_for_step_against_gymnasium(name, own):
    theirs, step, endings = gymnasium.make(name), jax.jit(own.step), 0
    assert (own.horizon, own.threshold) == (
        theirs.spec.max_episode_steps,
        theirs.spec.reward_threshold,
    )
    theirs.reset(seed=0)
    theirs.action_space.seed(0)
    for _ in range(1500):
        action = theirs.action_space.sample()
        state, reward, terminated = step(np.float32(theirs.unwrapped.state), action, None)
        seen, *outcome, truncated, _ = theirs.step(action)
        np.testing.assert_allclose(own.observe(state), seen, atol=2e-5)
        np.testing.assert_allclose([reward, terminated], outcome, atol=1e-4)
        if outcome[1] or truncated:
            endings += bool(theirs.reset())
    assert endings > 5
    firsts = jax.vmap(lambda key: own.observe(own.reset(key)))(
        jax.random.split(jax.random.key(0), 2000)
    )
    expected = [theirs.reset()[0] for _ in range(2000)]
    ends, wanted = (np.quantile(x, [0, 0.25, 0.75, 1], axis=0) for x in (firsts, expected))
    assert (np.abs(ends - wanted) < 0.05 * np.ptp(wanted, axis=0)).all()


def played(environment, form, **weights):
    with open_task(environment) as task:
        world = Simulated(task, Agent(form, task.observations, task.actions))
    actor = world.agent.start(np.random.default_rng(0))
    return play(world, actor._replace(weights=actor.weights | weights), 1000, 0).returns


def test_riccatis_optimum(agrees, rng):
    np.testing.assert_allclose(Lqr().optimal_gain(), [[0.48053, 1.24962]], atol=1e-5)
    own = Lqr(rng.normal(size=(3, 3)), rng.normal(size=(3, 2)), 1, 0.5, 0, 1, 0.1, horizon=30)
    gain = own.optimal_gain()
    assert agrees(played(own, Linear(), weight=np.float32(-gain.T)), own.exact_return(gain))
    nearby = [own.exact_return(gain + rng.normal(0, 0.1, gain.shape)) for _ in range(20)]
    assert max(nearby) < own.exact_return(gain) < own.optimal_return()


def test_a_regulator_that_makes_no_sense_is_refused():
    with pytest.raises(es.InputError, match=r"of shape \(3, 3\)"):
        Lqr(A=np.eye(3))
    with pytest.raises(es.InputError, match="semidefinite"):
        Lqr(R=-1)


def test_imitation_misses_the_ball_only_because_the_arm_sags(monkeypatch):
    assert played(Batting(), Batting().policy)[0] < 0
    monkeypatch.setattr(batting, "SAG", 0.0)
    assert played(Batting(), Batting().policy)[0] > 1


def test_a_primitive_follows_its_demonstration():
    time = np.linspace(0, 1, 401)[:, None]
    done = time**3 * (10 - 15 * time + 6 * time**2)
    path = np.hstack([2 * done, np.sin(np.pi * done)])
    form = Primitive(bases=20).imitating(path, duration=2.0)
    weights, position, velocity = form.start(None, 5, 2), path[0], np.zeros(2)
    for share, wanted in zip(time, path, strict=True):
        np.testing.assert_allclose(position, wanted, atol=0.03)
        velocity = (
            velocity + form.output(weights, np.concatenate([position, velocity, share])) / 200
        )
        position = position + velocity / 200


@given(st.lists(st.lists(st.floats(-100, 100, width=32), min_size=1), min_size=1, max_size=5))
def test_running_moments_are_those_of_all_the_rows(batches):
    scaling = Scaling.empty(1)
    for batch in batches:
        live = np.append(np.ones(len(batch)), 0)
        scaling = scaling.joined_by(np.array([*batch, 1e3])[:, None], live)
    whole = np.concatenate(batches)
    np.testing.assert_allclose(
        np.hstack(scaling), [whole.mean(), whole.var(), len(whole)], atol=1e-3
    )
