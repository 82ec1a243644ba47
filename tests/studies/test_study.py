import csv
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import estimand as es
from estimand.processes import WorkerLostError
from estimand.studies import working

study = partial(es.study, progress=False)
RANGES = {"network": "dense", "vae": {"learning_rate": {"choices": [3e-3, 1e9, 1e-6]}}}
ASKED = {"trials": 3, "seeds": 2, "epochs": 4, "ranges": RANGES}
STORED = Path(__file__).with_name("stored")


def rows_of(folder):
    return list(csv.DictReader((folder / "trials.csv").open()))


@pytest.fixture(scope="module")
def finished(bars, tmp_path_factory):
    with ThreadPoolExecutor(1) as executor:
        out = tmp_path_factory.mktemp("study") / "out"
        return study(bars, "vae, LS-GAN", out=out, executor=executor, **ASKED)


def test_a_whole_study(finished, bars):
    table = finished.trials
    assert table.groupby(["model", "stage"]).size().tolist() == [2, 3, 2, 3]
    assert len(rows_of(finished.path)) == 10
    for model, own in table.groupby("model"):
        search, reruns = own[own.stage == "search"], own[own.stage == "rerun"]
        assert search.test_frechet.isna().all() and own.seed.is_unique
        chosen = search.loc[search.validation_frechet.idxmin()]
        assert set(reruns.learning_rate) == {chosen.learning_rate}
        assert finished.results[f"frechet[{model}]"].value == pytest.approx(
            reruns.test_frechet.mean()
        )
        run = es.load(finished.path / "best" / model)
        assert run.manifest.recipe.seed == reruns.loc[reruns.validation_frechet.idxmin()].seed
        assert run.encode(bars[:2]).shape[0] == 2
    assert finished.results["frechet_floor"].value < finished.results["frechet"].value
    page = (finished.path / "report.html").read_text()
    assert page.count("<img") == 6 and "noise between seeds" in page
    assert es.load(finished.path).results == finished.results


def test_a_diverged_trial_counts_against_its_model(finished):
    own = finished.trials.query("model == 'vae' and stage == 'search'")
    broken = (own.learning_rate == 1e9).to_numpy()
    assert broken.any() and (broken == (own.status == "diverged")).all()
    assert finished.results["diverged[vae]"].value == broken.sum() / 5
    distances = finished.distances("vae", "search")
    assert distances[broken].min() >= distances[~broken].max()
    assert finished.best_by_budget("vae")[1][0] == pytest.approx(
        np.exp(np.log(distances).mean()), 0.1
    )


def test_the_kept_run_is_what_train_would_give(finished, bars):
    kept = finished.best("ls-gan")
    settings = {x: getattr(kept.manifest.recipe, x) for x in ("seed", "learning_rate", "momentum")}
    again = es.train(bars, "ls-gan", epochs=4, network="dense", evaluate=False, **settings)
    np.testing.assert_array_equal(kept.sample(8), again.sample(8))
    np.testing.assert_array_equal(kept.encode(bars[:8]), again.encode(bars[:8]))


class Forgetful(Executor):
    """Loses its worker on the first job, and has forgotten the data by the third."""

    def __init__(self):
        self.calls = []

    def submit(self, work, job, data):
        self.calls.append((job.trial.name, data is not None))
        if len(self.calls) == 3:
            working.forget(job.study)
        future = Future()
        if len(self.calls) == 1:
            future.set_exception(WorkerLostError())
        else:
            future.set_result(work(job, data))
        return future


def test_going_on_repeats_only_what_is_missing(finished, bars, tmp_path):
    out = shutil.copytree(finished.path, tmp_path / "out")
    for name in ("vae-rerun-0", "vae-rerun-1"):
        (out / "trials" / f"{name}.json").unlink()
    with pytest.raises(es.InputError, match="has not finished"):
        es.load(out)
    again = study(
        bars, "vae,ls-gan", out=out, executor=(executor := Forgetful()), workers=1, **ASKED
    )
    assert executor.calls == [
        ("vae-rerun-0", True),
        ("vae-rerun-0", True),
        ("vae-rerun-1", False),
        ("vae-rerun-1", True),
    ]
    assert again.results["frechet[vae]"] == finished.results["frechet[vae]"]


@pytest.mark.parametrize(
    ("error", "cause"),
    [(WorkerLostError(), "its worker died"), (MemoryError(), "it ran out of memory")],
)
def test_a_trial_that_is_always_lost_fails_and_the_study_ends(
    finished, bars, tmp_path, error, cause
):
    class Starved(Executor):
        def submit(self, *_):
            (future := Future()).set_exception(error)
            return future

    out = shutil.copytree(finished.path, tmp_path / "out")
    for path in [*out.glob("trials/vae-rerun-*"), *out.glob("trials/vae-keep-*")]:
        path.unlink()
    found = study(bars, "vae,ls-gan", out=out, executor=Starved(), **ASKED)
    failed = found.trials.query("status == 'failed'")
    assert failed.attempts.tolist() == [3, 3] and found.ranked == ["ls-gan", "vae"]
    warning = f"vae-rerun-0 and vae-rerun-1 failed on every try: {cause}"
    assert warning in str(es.load(out).results.warnings)
    with ThreadPoolExecutor(1) as healthy:
        again = study(bars, "vae,ls-gan", out=out, executor=healthy, **ASKED)
    assert again.results["frechet[vae]"] == finished.results["frechet[vae]"]

    next(out.glob("trials/vae-keep-*.json")).unlink()
    with pytest.raises(es.EstimandError, match=f"best run of vae failed on every try: {cause}"):
        study(bars, "vae,ls-gan", out=out, executor=Starved(), **ASKED)


def test_other_settings_or_images_are_refused(finished, bars, trained):
    before = rows_of(finished.path)
    for images, change, message in (
        (bars, {"trials": 4}, "began with settings.trials 3"),
        (bars, {"ranges": "wide"}, "began with settings.spaces"),
        (bars[:500], {}, "began with images"),
        (bars, {"out": trained.path}, "holds something else"),
        (bars, {"ranges": {"vae": {"critic_steps": 2}}}, "critic_steps is for GANs"),
        (bars[:40], {}, "needs 10 validation images"),
    ):
        with pytest.raises(es.InputError, match=message):
            study(images, "vae,ls-gan", **ASKED | {"out": finished.path} | change)
    assert rows_of(finished.path) == before


def test_other_features_under_the_same_name_are_refused(bars, tmp_path):
    class Stop(Executor):
        def submit(self, *_):
            raise KeyboardInterrupt

    begin = partial(study, bars, "vae", out=tmp_path, executor=Stop())
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            begin(features=lambda x: x[:, 0, :, 0])
    with pytest.raises(es.InputError, match="gave other features"):
        begin(features=lambda x: x[:, 1, :, 0])


def test_a_model_that_always_diverged_never_leads(finished):
    known = {k: v for k, v in finished.known.items() if v.model != "vae" or v.stage == "search"}
    found = replace(finished, known=known, reference=finished.reference | {"blank": 0.0})
    for name in ("ls-gan-rerun-0", "ls-gan-rerun-1"):
        known[name] = replace(known[name], scores=known[name].scores | {"test_frechet": 1e6})
    assert found.ranked == ["ls-gan", "vae"] and found.verdict[0].startswith("ls-gan")
    assert "For vae, training diverged" in str(found.results.warnings)


def test_a_stored_study_still_opens():
    found = es.load(STORED / "1")
    stored = json.loads((STORED / "1" / "metrics.json").read_text())["figures"]
    assert {name: x.value for name, x in found.results.items()} == pytest.approx(
        {name: x["value"] for name, x in stored.items()}
    )
    assert len(found.trials) == 2 and found.best().sample(1).shape == (1, 2, 2, 1)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


@contextmanager
def started(*arguments, **options):
    process = subprocess.Popen([sys.executable, "-m", *map(str, arguments)], **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def command(bars, folder, *more):
    np.save(folder / "bars.npy", bars.pixels)
    budget = "--models", "vae", "--trials", 2, "--seeds", 1, "--epochs", 4
    return "estimand", "study", folder / "bars.npy", *budget, "--out", folder / "out", *more


def test_dask_loses_and_repeats_nothing_when_a_worker_and_the_driver_are_killed(bars, tmp_path):
    from distributed import Client, LocalCluster, SchedulerPlugin

    class Log(SchedulerPlugin):
        def __init__(self):
            self.begun, self.ended = [], []

        def transition(self, key, start, finish, *_, **__):
            {"processing": self.begun, "memory": self.ended}.get(finish, []).append(key)

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        LocalCluster(n_workers=0, **local) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        address, log = cluster.scheduler_address, Log()
        cluster.scheduler.add_plugin(log)
        (elsewhere := tmp_path / "elsewhere").mkdir()
        worker = "distributed.cli.dask_worker", address, "--no-nanny", "--nthreads", 1
        worker += "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
        driver = command(bars, tmp_path, "--scheduler", address)
        with started(*driver) as first:
            with started(*worker, cwd=elsewhere):
                wait_until(lambda: log.begun and client.list_datasets())
            with started(*worker, cwd=elsewhere):
                wait_until(lambda: "rerun" in str(client.list_datasets()))
                first.kill()
                with started(*driver) as second:
                    assert second.wait(120) == 0
        assert not client.list_datasets()
    assert len(log.ended) == 4 and len(log.begun) == 5  # Only the killed trial began twice.
    assert [row["status"] for row in rows_of(tmp_path / "out")] == ["done"] * 3


@pytest.mark.slow
def test_a_local_worker_that_is_killed_costs_one_trial(bars, tmp_path):
    import psutil

    def kill_the_worker():
        wait_until((tmp_path / "trials.csv").exists)
        wait_until((tmp_path / "trials" / "vae-search-1.json").exists)
        children = psutil.Process().children()
        os.kill(next(x.pid for x in children if "popen_loky" in str(x.cmdline())), signal.SIGKILL)

    threading.Thread(target=kill_the_worker, daemon=True).start()
    found = study(bars, "vae", out=tmp_path, trials=2, seeds=1, minutes=0.02, workers=1)
    assert found.trials.attempts.tolist() == [1, 2, 1]
