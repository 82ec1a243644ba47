"""The time and peak memory of whole commands, at the usual size and at ten times it.

python benchmarks/footprint.py
"""

import gzip
import os
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import describe_machine, header, in_fresh_process, row
from PIL import Image

import estimand as es

COMMAND = Path(sys.executable).with_name("estimand")


def measure(*arguments):
    started = time.perf_counter()
    quiet = subprocess.DEVNULL
    process = subprocess.Popen([COMMAND, *arguments], stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9


def write_inputs():
    """Distinct images, made from the demo's by shifting them and adding a little noise."""
    rng, demo = np.random.default_rng(0), es.load_images("demo").pixels[..., 0]
    moved = (np.roll(demo, rng.integers(-2, 3, 2), (1, 2)) for _ in range(100))
    pixels = np.concatenate([part ^ rng.integers(0, 2, part.shape, np.uint8) for part in moved])
    np.save("60k.npy", pixels[:60_000])
    np.save("600k.npy", pixels)
    np.save("600k-float32.npy", pixels / np.float32(255))
    with gzip.open("600k-idx3-ubyte.gz", "wb", compresslevel=1) as file:
        file.write(struct.pack(">4I", 0x803, *pixels.shape) + pixels.tobytes())
    for count in (6000, 60_000):
        Path(f"{count}-pngs").mkdir()
        for at, image in enumerate(pixels[:count]):
            Image.fromarray(image).save(f"{count}-pngs/{at}.png")
    Path("100-photos").mkdir()
    for at in range(100):
        colour = Image.fromarray(pixels[3 * at : 3 * at + 3].transpose(1, 2, 0))
        colour.resize((4000, 3000), Image.Resampling.BILINEAR).save(f"100-photos/{at}.jpg")


if __name__ == "__main__":
    describe_machine()
    header("Command", "Seconds", "Peak memory, GB")
    seconds, memory = map(
        statistics.median, zip(*(measure("--help") for _ in range(9)), strict=True)
    )
    row("`--help`", f"{seconds:.2f}", f"{memory:.2f}")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        in_fresh_process(write_inputs)  # A child's peak memory starts from its parent's.
        for command in (
            "train demo",
            "evaluate runs/demo-1",
            "sample runs/demo-1 -n 10000 --out samples.npy",
            "encode runs/demo-1 60k.npy --out 60k-codes.npy",
            "encode runs/demo-1 600k.npy --out 600k-codes.npy",
            "inspect 6000-pngs",
            "inspect 60000-pngs",
            "inspect 100-photos",
            "train 60k.npy --minutes 0.2",
            "train 600k.npy --minutes 0.2",
            "train 600k-float32.npy --minutes 0.2",
            "train 600k-idx3-ubyte.gz --minutes 0.2",
        ):
            seconds, memory = measure(*command.split())
            row(f"`{command}`", f"{seconds:.1f}", f"{memory:.2f}")
