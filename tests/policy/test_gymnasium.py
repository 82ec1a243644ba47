import os
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import estimand as es
from estimand.acting.agent import Agent
from estimand.policy.task import open_task
from estimand.policy.worlds import open_world
from estimand.training.compiling import seeded_key

train = partial(es.policy.train, progress=False, workers=1)


class Counter(gymnasium.Env):
    """Its episodes take three steps, and are terminated and truncated by turns."""

    observation_space, action_space = spaces.Box(0, 3, (1,)), spaces.Discrete(2)
    episodes = 0

    def reset(self, *, seed=None, options=None):
        self.time, self.episodes = 0, self.episodes + 1
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.time += 1
        over, odd = self.time == 3, self.episodes % 2 == 1
        return np.float32([self.time]), self.time, over and odd, over and not odd, {}


class Sign(gymnasium.Env):
    """The right action is 5, 6 or 7, by a choice and by the sign of a tiny, far-off number."""

    action_space = spaces.Discrete(3, start=5)
    observation_space = spaces.Dict(
        kind=spaces.Discrete(2, start=1), more=spaces.Tuple([spaces.Box(9, 11, (1, 1))])
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        kind, sign = 1 + self.np_random.integers(2), self.np_random.integers(2)
        self.right = 5 if kind == 1 else 6 + sign
        self.seen = {"more": (np.float32([[10 + 0.01 * sign]]),), "kind": kind}
        return self.seen, {}

    def step(self, action):
        assert action in self.action_space
        return self.seen, float(action == self.right), True, False, {}


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
def test_every_autoreset_mode_gives_the_same_steps(mode):
    source = SyncVectorEnv([Counter] * 2, autoreset_mode=mode) if mode else Counter
    with open_task(source) as task:
        agent = Agent(es.policy.Linear(), task.observations, task.actions)
        with open_world(task, agent, 1) as world:
            actor = agent.start(np.random.default_rng(0))
            halves = [world.segments(actor, None, seeded_key(at), 2, 4)[1] for at in range(2)]
            returns, lengths = world.scores(actor, seeded_key(3), 3)
    lane = type(halves[0])(*(np.append(a[1], b[1]) for a, b in zip(*halves, strict=True)))
    lane = type(lane)(*(part[lane.live > 0][:6].tolist() for part in lane))
    assert lane.observations == [0, 1, 2] * 2
    assert lane.reached == lane.rewards == [1, 2, 3] * 2
    assert (lane.terminated, lane.ended) == ([0, 0, 1, 0, 0, 0], [0, 0, 1] * 2)
    assert lane.returns == [0, 0, 6] * 2
    assert (returns.tolist(), lengths.tolist()) == ([6] * 3, [3] * 3)


def test_dict_observations_are_learnt_and_the_scaling_is_saved(tmp_path):
    train(Sign, steps=4000, out=tmp_path / "run")
    policy, environment = es.load(tmp_path / "run"), Sign()
    assert policy.results["return"].value == 1
    for seed in range(20):
        assert policy.act(environment.reset(seed=seed)[0]) == environment.right
    assert policy.act({"kind": [1, 2], "more": ([[[10]], [[10.01]]],)}).tolist() == [5, 7]
    with pytest.raises(es.InputError, match=r"must have the parts \['kind', 'more'\]"):
        policy.act([1, 10])
    with pytest.raises(es.InputError, match="Pass it again"):
        policy.evaluate()
    with pytest.raises(es.InputError, match="has the observations of Sign"):
        policy.evaluate(Counter)
    assert policy.evaluate(Sign, episodes=3).recipe["evaluation_episodes"] == 3


def test_workers_never_change_the_result():
    alone, shared = (
        train("MountainCarContinuous-v0", steps=600, horizon=30, workers=count) for count in (1, 2)
    )
    for name, weight in alone.actor.weights.items():
        np.testing.assert_array_equal(weight, shared.actor.weights[name])
    assert alone.results["return"] == shared.results["return"]
    assert alone.act([0, 0]) in gymnasium.make("MountainCarContinuous-v0").action_space


def test_mujoco_warns_on_stderr_and_writes_no_log(tmp_path, monkeypatch, capfd):
    import mujoco

    class Unstable(Counter):
        def step(self, action):
            world = "<mujoco><worldbody><body><joint/><geom size='1'/></body></worldbody></mujoco>"
            data = mujoco.MjData(model := mujoco.MjModel.from_xml_string(world))
            data.qvel[:] = np.nan
            mujoco.mj_step(model, data)
            return super().step(action)

    monkeypatch.chdir(tmp_path)
    with open_task(Unstable) as task:
        agent = Agent(es.policy.Linear(), task.observations, task.actions)
        with open_world(task, agent, 1) as world:
            world.scores(agent.start(np.random.default_rng(0)), seeded_key(0), 1)
    assert not list(tmp_path.iterdir())
    assert "unstable" in capfd.readouterr().err
    assert mujoco.get_mju_user_warning() is None


def test_a_worker_that_dies_is_reported():
    def make(parent=os.getpid()):  # noqa: B008
        return gymnasium.make("Acrobot-v1") if os.getpid() == parent else os._exit(1)

    with pytest.raises(es.InputError, match="died"):
        train(make, "ars", workers=2, horizon=5)


@pytest.mark.parametrize(
    ("side", "space"),
    [
        ("action_space", spaces.MultiDiscrete([2, 2])),
        ("action_space", spaces.Box(0, 5, dtype=int)),
        ("observation_space", spaces.Dict(words=spaces.Text(5))),
    ],
)
def test_an_unsupported_space_is_refused_by_name(side, space):
    with pytest.raises(es.InputError, match=r"got (MultiDiscrete|Box|Text), as"):
        train(type("Odd", (Counter,), {side: space}))


def test_mistakes_in_naming_an_environment():
    with pytest.raises(es.InputError, match="Did you mean: `Acrobot`"):
        train("Acrobat-v1")
    with pytest.raises(es.InputError, match="same environment twice"):
        train(lambda one=Counter(): one)  # noqa: B008
    with pytest.raises(es.InputError, match="needs an environment in JAX"):
        train(Counter, "vine")


def test_the_horizon_that_is_recorded_is_the_one_that_holds():
    policy = train(lambda: gymnasium.make("MountainCar-v0"), "ars", steps=100, horizon=20)
    again = policy.evaluate("MountainCar-v0", workers=1)
    assert (again["episode_length"].value, again.recipe["threshold"]) == (20, None)
    longer = policy.evaluate(lambda: gymnasium.make("MountainCar-v0"), horizon=500, episodes=1)
    assert longer.recipe["horizon"] == longer["episode_length"].value == 200
    with pytest.raises(es.InputError, match="ends its own episodes"):
        train(gymnasium.make_vec("Acrobot-v1", 2), horizon=5)


@pytest.mark.parametrize("space", [spaces.Box(-1, 3, ()), spaces.Box(0, 1, (2, 2), np.float16)])
def test_actions_lie_in_their_space(space):
    policy = train(type("Odd", (Counter,), {"action_space": space}), "ars", steps=1, evaluate=False)
    assert policy.act([1.0]) in space
