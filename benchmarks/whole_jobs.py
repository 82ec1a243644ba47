"""Every command and entry point beside its peer: time and peak memory, cold and warm, at two sizes.

Usage: whole_jobs.py [WORD...], for the rows with one of the words. Rows that read a run, samples,
codes or a policy need the row that writes them.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import describe_machine, header, in_fresh_process, row
from job_inputs import SIZES, write_inputs

HERE = Path(__file__).resolve().parent
RUN = "{n}-cold-run"
# Each has our command, or a function of our_jobs.py, and the name of one in peer_jobs.py.
# {n} is the size, and {out} a new name each time.
ROWS = {
    "`--help`": ("--help", None),
    "`inspect`, PNG files": ("inspect {n}-pngs", "read_pngs"),
    "`inspect`, photographs": ("inspect {n}-photos", "read_photos"),
    "`train`, with its report": (
        "train {n}.npz --test {n}-test.npz --likelihood bernoulli --epochs 20 --out {out}run",
        "train_and_evaluate",
    ),
    "`es.train`, without": ("train_alone", "train"),
    "`es.train`, GAN": ("train_gan", "dcgan"),
    "`train`, 64x64 colour": ("train {n}-colour.npy --epochs 5 --out {out}colour", None),
    "`evaluate`": (f"evaluate {RUN}", "evaluate"),
    "`sample`": (f"sample {RUN} -n {{n}} --out {{out}}samples.npy", "sample"),
    "`encode`": (f"encode {RUN} {{n}}.npz --out {{out}}codes.npy", "encode"),
    "`edit`": (f"edit {RUN} {{n}}.npz --label 8 --out {{out}}edited.npy", "edit"),
    "`interpolate`": (
        f"interpolate {RUN} {{n}}-pngs/0.png {{n}}-pngs/1.png --out {{out}}way.npy",
        "interpolate",
    ),
    "`compress`": (f"compress {RUN} {{n}}-binary.npy --out {{out}}packed.est", None),
    "`decompress`": (f"decompress {RUN} {{n}}-cold-packed.est --out {{out}}back.npy", None),
    "`latents`": ("latents {n}-cold-codes.npy --labels {n}-labels.npy", "latents"),
    "`score`, features": ("score --real {n}-a.npy --generated {n}-b.npy", "score_features"),
    "`score`, DINOv2": ("score --real {n}-real.npy --generated {n}-other.npy", "score_images"),
    "`score`, local network": (
        "score --real {n}.npz --generated {n}-cold-samples.npy --features local",
        None,
    ),
    "`study`, 3 runs": (
        "study {n}.npz --models vae --trials 2 --seeds 1 --epochs 2 --out {out}study",
        None,
    ),
    "`policy`": ("policy InvertedPendulum-v5 --steps {steps} --out {out}policy", "policy"),
    "`evaluate`, a policy": ("evaluate {n}-cold-policy", "evaluate_policy"),
    "`es.policy.compare`": ("compare_policies", None),
    "`es.fit`": ("fit", "nuts"),
    "`es.expectation`": ("gradients", "gradients"),
    "`es.compare_estimators`": ("compare_estimators", None),
}


def measure(*arguments):
    """Seconds, and the gigabytes of the largest process."""
    with tempfile.TemporaryFile("w+") as said:
        started = time.perf_counter()
        process = subprocess.Popen([sys.executable, *arguments], stdout=said, stderr=said)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        said.seek(0)
        assert status == 0, f"{arguments}\n{said.read()}"
    return seconds, usage.ru_maxrss * 1024 / 1e9


def ours(job, count, state):
    if job.isidentifier():
        return measure(HERE / "our_jobs.py", job, str(count))
    words = job.format(n=count, steps=5 * count, out=f"{count}-{state}-").split()
    return measure("-m", "estimand", *words)


def cells(job, peer, count):
    shutil.rmtree("cache", ignore_errors=True)
    cold, memory = ours(job, count, "cold")
    for features in Path("cache").glob("features*"):  # Or there would be no work left to time.
        features.unlink()
    own = f"{cold:.1f} / {ours(job, count, 'warm')[0]:.1f}", f"{memory:.2f}"
    if peer is None:
        return *own, "", ""
    seconds, memory = measure(HERE / "peer_jobs.py", peer, str(count))
    return *own, f"{seconds:.1f} ({memory:.2f})", f"{seconds / cold:.1f}"


def main(*words):
    describe_machine("torch", "pythae", "numpyro", "sb3-contrib")
    columns = "Cold / warm, s", "GB", "Peer, s (GB)", "Ratio"
    header("Job", *columns, f"Ten times: {columns[0].lower()}", *columns[1:])
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["ESTIMAND_CACHE"] = f"{folder}/cache"
        in_fresh_process(write_inputs)  # A child's peak memory starts from its parent's.
        for name, jobs in ROWS.items():
            if not words or any(word in name for word in words):
                row(name, *(cell for count in SIZES for cell in cells(*jobs, count)))
        for note in sorted(Path().glob("*-note.txt"), reverse=True):
            print(note.read_text())


if __name__ == "__main__":
    main(*sys.argv[1:])
