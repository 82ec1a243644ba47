"""What a study of one-minute trials spends on anything but training, with one worker and two.

Usage: study_overhead.py IMAGES. The whole command is timed, from an empty cache.
"""

import json
import os
import subprocess
import sys
import time
from tempfile import TemporaryDirectory

import pandas as pd
from common import describe_machine, header, row


def main(images):
    describe_machine()
    header("Workers", "Seconds", "Training, s", "Overhead", "Steps a second, in all")
    for workers in (2, 1):
        with TemporaryDirectory() as folder:
            command = [sys.executable, "-m", "estimand", "study", images, "--models", "vae,gan"]
            command += ["--trials", "2", "--seeds", "1", "--minutes", "1", "--json"]
            command += ["--workers", str(workers), "--out", f"{folder}/study"]
            started, cold = time.perf_counter(), os.environ | {"ESTIMAND_CACHE": f"{folder}/cache"}
            figures = json.loads(subprocess.check_output(command, env=cold))["figures"]
            seconds, training = time.perf_counter() - started, figures["train_seconds"]["value"]
            steps = pd.read_csv(f"{folder}/study/trials.csv").steps.sum()
        overhead = f"{1 - training / (workers * seconds):.0%}"
        row(workers, f"{seconds:.0f}", f"{training:.0f}", overhead, f"{steps / seconds:.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
