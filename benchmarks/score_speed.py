"""`estimand score` on ready-made features, as a whole command, against torch-fidelity's maths.

Also whether the two, and prdc, agree; and the peak memory at 2 x 50,000.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import describe_machine, header, in_fresh_process, row

ROUNDS = 3


def write_features(folder, count, width):
    """Non-negative, with a falling spectrum, as Inception's are."""
    rng = np.random.default_rng(0)
    mixing = rng.standard_normal((width, width), np.float32)
    mixing /= np.arange(1, width + 1, dtype=np.float32)[:, None] ** 0.7
    paths = [Path(folder, f"{name}.npy") for name in ("real", "generated")]
    for path, shift in zip(paths, (0.3, 0.4), strict=True):
        np.save(
            path, np.maximum(rng.standard_normal((count, width), np.float32) @ mixing + shift, 0)
        )
    return paths


def ours(paths, *options):
    """Seconds, peak gigabytes and figures."""
    command = [sys.executable, "-m", "estimand", "score", "--json", *options]
    command += ["--real", paths[0], "--generated", paths[1]]
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        output = process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    return time.perf_counter() - started, usage.ru_maxrss / 1e6, json.loads(output)["figures"]


def torch_fidelity(paths):
    import torch
    from torch_fidelity import metric_fid, metric_kid, metric_prc

    real, generated = (torch.from_numpy(np.load(path)) for path in paths)
    started = time.perf_counter()
    moments = map(metric_fid.fid_features_to_statistics, (real, generated))
    figures = metric_fid.fid_statistics_to_metric(*moments, verbose=False)
    figures |= metric_kid.kid_features_to_metric(real, generated, verbose=False)
    figures |= metric_prc.prc_features_to_metric(generated, real, verbose=False)
    return time.perf_counter() - started, figures


def prdc(paths):
    from contextlib import redirect_stdout

    from prdc import compute_prdc

    with redirect_stdout(sys.stderr):
        return compute_prdc(*map(np.load, paths), nearest_k=5)


def compare(paths):
    seconds = []
    for _ in range(ROUNDS):
        peer, theirs = in_fresh_process(torch_fidelity, paths)
        quick, _, figures = ours(paths, "--quick")
        seconds.append((peer, quick, ours(paths)[0]))
    return np.median(seconds, axis=0), figures, theirs


if __name__ == "__main__":
    describe_machine("numpy", "torch", "torch-fidelity", "prdc")
    with tempfile.TemporaryDirectory() as folder:
        header("Features", "torch-fidelity, s", "--quick, s", "Ratio", "With extras, s", "Ratio")
        for count, width in ((2000, 384), (20_000, 384), (10_000, 2048)):
            paths = write_features(folder, count, width)
            (peer, quick, full), figures, theirs = compare(paths)
            times = f"{peer:.1f}", f"{quick:.1f}", f"{peer / quick:.1f}", f"{full:.1f}"
            row(f"2 x {count:,} x {width:,}", *times, f"{peer / full:.1f}")
        theirs |= {
            name: value
            for name, value in in_fresh_process(prdc, paths).items()
            if name in ("density", "coverage")
        }
        theirs["frechet"] = theirs["frechet_inception_distance"]
        theirs["kernel"] = theirs["kernel_inception_distance_mean"]
        header("Figure", "estimand", "Peer")
        for name, figure in figures.items():
            row(name, f"{figure['value']:.8g}", f"{theirs[name]:.8g}")
        print(f"The peer's kernel subsets: sd {theirs['kernel_inception_distance_std']:.3g}")
        seconds, peak, _ = ours(in_fresh_process(write_features, folder, 50_000, 2048))
        print(f"2 x 50,000 x 2,048, with extras: {seconds:.0f} s, {peak:.2f} GB")
