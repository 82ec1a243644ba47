"""Default TRPO against sb3-contrib's with the RL Zoo's tuned settings: return and seconds.

Usage: policy_speed.py STEPS SEEDS ENV... [--alone]. Each run has a fresh process, and is timed
from after its imports. Both are scored in Gymnasium, on the same episodes.
"""

import sys
import time

import numpy as np
from common import describe_machine, header, in_fresh_process, row

EPISODES = 50
MUJOCO = {"n_steps": 1024, "cg_max_steps": 25, "n_critic_updates": 20, "normalize": True}
SDE = {"use_sde": True, "sde_sample_freq": 4}
# From rl-baselines3-zoo's hyperparams/trpo.yml. Tasks that it lacks get its MuJoCo settings.
TUNED = {
    "CartPole-v1": {
        "n_steps": 512,
        "batch_size": 512,
        "cg_damping": 1e-3,
        "gae_lambda": 0.98,
        "n_critic_updates": 20,
    },
    "Pendulum-v1": {"n_steps": 1024, "gamma": 0.9, "n_critic_updates": 15} | SDE,
    "Acrobot-v1": {"n_steps": 1024, "normalize": True},
    "MountainCar-v0": {"n_steps": 1024, "n_critic_updates": 20, "normalize": True},
    "MountainCarContinuous-v0": {"normalize": True} | SDE,
    "HalfCheetah-v5": MUJOCO | {"target_kl": 0.04},
    "Swimmer-v5": MUJOCO | {"gamma": 0.9999},
}


def mean_return(name, act):
    import gymnasium

    environment, total = gymnasium.make(name), 0.0
    for episode in range(EPISODES):
        observation, ended = environment.reset(seed=10**6 + episode)[0], False
        while not ended:
            observation, reward, terminated, truncated, _ = environment.step(act(observation))
            total, ended = total + reward, terminated or truncated
    return total / EPISODES


def ours(name, steps, seed):
    from estimand.policy import train

    started = time.perf_counter()
    policy = train(name, steps=steps, seed=seed, evaluate=False, progress=False)
    return time.perf_counter() - started, mean_return(name, policy.act)


def tuned_trpo(name, steps, seed):
    import torch
    from sb3_contrib import TRPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    torch.set_num_threads(1)  # The faster setting for networks this small.
    settings, environments = dict(TUNED.get(name, MUJOCO)), make_vec_env(name, 2, seed)
    if settings.pop("normalize", False):
        environments = VecNormalize(environments, gamma=settings.get("gamma", 0.99))
    return TRPO("MlpPolicy", environments, seed=seed, **settings).learn(steps)


def peer(name, steps, seed):
    import sb3_contrib  # noqa: F401  So that its import is not timed.

    started = time.perf_counter()
    model = tuned_trpo(name, steps, seed)
    seconds, scales = time.perf_counter() - started, model.get_vec_normalize_env()
    scaled = scales.normalize_obs if scales else lambda observation: observation
    return seconds, mean_return(name, lambda seen: model.predict(scaled(seen), None, None, True)[0])


def main(steps, seeds, *names):
    alone = "--alone" in names
    describe_machine("gymnasium", *[] if alone else ["sb3-contrib", "torch"])
    header("Task", "Returns", "Seconds", "Peer's returns", "Peer's seconds", "Speed")
    for name in (name for name in names if name != "--alone"):
        runs = [
            [in_fresh_process(side, name, int(steps), seed) for side in [ours, peer][: 2 - alone]]
            for seed in range(int(seeds))
        ]
        cells, seconds = [], np.mean(runs, axis=0)[:, 0]
        for side, mean in enumerate(seconds):
            cells += [", ".join(f"{run[side][1]:,.1f}" for run in runs), f"{mean:.1f}"]
        row(name, *cells, *["", "", ""] if alone else [f"{seconds[1] / seconds[0]:.1f}x"])


if __name__ == "__main__":
    main(*sys.argv[1:])
