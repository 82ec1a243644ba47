"""Short runs on whatever device JAX finds. Usage: accelerator.py MNIST CIFAR_JPEG"""

import sys
import time
from pathlib import Path

import jax
import numpy as np
from common import describe_machine, header, row

import estimand as es
from estimand.report.pictures import image_grid

if __name__ == "__main__":
    describe_machine()
    print(jax.devices()[0].device_kind)
    header("Images", "Model", "Training, s", "Evaluation, s", "Steps", "Epochs", "Figure")
    for path, model, minutes, name, options in (
        (sys.argv[1], "vae", 0.5, "nll", {"likelihood": "bernoulli"}),
        (sys.argv[2], "gan", 1.0, "frechet", {}),
    ):
        run = es.train(path, model, minutes=minutes, evaluate=False, progress=False, **options)
        started, history = time.monotonic(), run.history
        figure = f"{name} {run.evaluate()[name].digits}"
        seconds = (f"{own:.0f}" for own in (history.seconds, time.monotonic() - started))
        epochs = round(history.points[-1]["epoch"])
        row(Path(path).name, model, *seconds, f"{history.step:,}", epochs, figure)
        Path("runs").mkdir(exist_ok=True)
        grid = image_grid(np.stack(np.split(run.sample(96), 4)), "")
        Path("runs", f"accelerator-{model}.png").write_bytes(grid.png)
