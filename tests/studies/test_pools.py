import os
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest
from distributed import Client

import estimand as es
from estimand.studies import cluster, cores, pools


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="Only Linux pins workers.")
def test_studies_that_run_at_once_spread_over_the_cores(monkeypatch):
    pinned = []

    class Worker:
        def __init__(self, threads, cpus):
            pinned.extend(cpus)

        def submit(self, *_):
            pass

        stop = submit

    monkeypatch.setattr(pools, "Worker", Worker)
    monkeypatch.setattr(pools.jax, "default_backend", lambda: "cpu")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {4, 5, 6})
    monkeypatch.setattr(cores, "CLAIM", f"{cores.CLAIM}-test-{os.getpid()}")
    with ExitStack() as stack:
        first, _, _ = (stack.enter_context(closing(pools.local_processes(n, 9))) for n in (1, 1, 2))
        assert pinned == [4, 5, 6, 4]
        first.close()
        stack.enter_context(closing(pools.local_processes(1, 9)))
        assert pinned[4:] == [4]


def test_a_killed_scheduler_gives_one_message_and_no_log(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 1)
    monkeypatch.setattr(cluster.DASK_LOG, "handlers", [caplog.handler])
    command = [sys.executable, "-m", "distributed.cli.dask_scheduler", "--host", "127.0.0.1"]
    command += ["--port", "0", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with subprocess.Popen([*command, "--scheduler-file", tmp_path / "at.json"]) as scheduler:
        try:
            with Client(scheduler_file=str(tmp_path / "at.json"), set_as_default=False) as client:
                pool = cluster.Cluster(client.scheduler.address)
        finally:
            scheduler.kill()
    job = SimpleNamespace(study="s", trial=SimpleNamespace(name="t"))
    with pytest.raises(es.InputError, match="scheduler is gone"), closing(pool):
        time.sleep(1.3)  # Dask gives up on it meanwhile.
        pool.release(job, lost=True)
    assert not caplog.records
