"""Two devices, in one process or in two, against one. Each is a real process of its own."""

import os
import socket
import subprocess
import sys

import jax
import numpy as np
import pytest

import estimand as es
from estimand.runs.dataset import gather
from estimand.runs.families import family_of
from estimand.runs.family import Own
from estimand.runs.recipe import Facts
from estimand.runs.settings import Settings
from estimand.storage.trees import named_arrays
from estimand.training import compiling
from estimand.training.loop import compile_steps

SCRIPT = """
import sys
import jax, numpy as np
model, address, process = sys.argv[1:]
if address:
    jax.distributed.initialize(address, 2, int(process), coordinator_bind_address=address)
import estimand as es
from estimand.metrics.features.running import pretrained
from estimand.storage.trees import named_arrays

pixels = np.load("../bars.npy")
run = es.train(pixels, model, epochs=0.3, batch_size=32, out="run", evaluate=False)
embed = pretrained(jax.jit(lambda w, x: x.reshape(len(x), -1) @ w), np.eye(64, 5), {}, np.float32)
more = {"features": embed(pixels[:7]), "devices": jax.device_count()}
np.savez("found.npz", **named_arrays(run.model), **more)
if address:
    try:
        es.train(pixels[: 500 + int(process)], model, epochs=0.3)
    except es.InputError as error:
        sys.exit("Process 1 has other images" not in str(error))
    sys.exit("Other images went unnoticed.")
"""


def found_by(folder, model, devices=1, processes=1):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}" * (processes > 1)
    own = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices), "no_proxy": "127.0.0.1"}
    places, running = [folder / f"{devices}-{processes}-{at}" for at in range(processes)], []
    try:
        for at, place in enumerate(places):
            place.mkdir()
            arguments = [sys.executable, "-c", SCRIPT, model, address, str(at)]
            running.append(subprocess.Popen(arguments, cwd=place, env=os.environ | own))
        assert [process.wait(200) for process in running] == [0] * processes
    finally:
        for process in running:
            process.kill()
    assert [(place / "run").exists() for place in places] == [True, False][:processes]
    return [dict(np.load(place / "found.npz")) for place in places]


@pytest.mark.parametrize("model", ["vae", pytest.param("dcgan", marks=pytest.mark.slow)])
def test_two_devices_match_one(model, bars, tmp_path, monkeypatch):
    monkeypatch.setattr(compiling, "on_one_cpu", lambda: False)  # For the same random numbers.
    np.save(tmp_path / "bars.npy", bars.pixels)
    run = es.train(bars.pixels, model, epochs=0.3, batch_size=32, evaluate=False, progress=False)
    expected = named_arrays(run.model) | {"features": bars.pixels[:7, 0, :5, 0], "devices": 2}
    for found in found_by(tmp_path, model, devices=2) + found_by(tmp_path, model, processes=2):
        for name, array in expected.items():
            # A bias before batch norm has no gradient but rounding, which Adam enlarges.
            if not (model == "dcgan" and name.endswith(("bias", "moments"))):
                np.testing.assert_allclose(found[name], array, atol=2e-5, err_msg=name)


@pytest.mark.parametrize(
    ("model", "numbers"),
    [
        ("factor-vae", {"beta": 2.0, "gamma": 3.0}),
        ("wgan-gp", {"momentum": 0.0, "critic_steps": 1}),
        ("aae", {}),
    ],
)
def test_settings_that_are_numbers_leave_the_program_as_it_is(model, numbers, bars):
    class Found(Exception):
        pass

    def lowered(title, learner, batches, budget):
        run, plan = compile_steps(learner.step), np.zeros(2, np.float32)
        inputs = learner.state, batches.take(0, 1, 1), jax.random.key(0), 0, plan, 1
        raise Found(run.func.lower(*run.args, *inputs).as_text())

    def program(**settings):
        recipe = family.choose(
            Settings(model=model, epochs=1, **settings), Facts((8, 8, 1), 480, False)
        )
        with pytest.raises(Found) as found:
            family.learn(family.build(recipe, bars.pixels, Own()), recipe, dataset, lowered)
        return hash(found.value.args[0])

    family, dataset = family_of(model), gather(bars, None)
    assert program() == program(learning_rate=0.5, seed=9, **numbers) != program(latents=3)
