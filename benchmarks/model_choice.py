"""Models side by side at equal time. Usage: model_choice.py FASHION MINUTES MODEL...

"torch-dcgan" is the usual PyTorch DCGAN. MODEL:M gives one model M minutes. The samples are saved
as runs/MODEL.png.
"""

import sys
import time
from pathlib import Path

import numpy as np
from common import describe_machine, header, in_fresh_process, row

import estimand as es

COUNT = 1000


def dcgan(path, minutes):
    import torch
    from torch_dcgan import train_dcgan

    images = es.load_images(path)
    end = time.monotonic() + 60 * minutes
    generator = train_dcgan(
        images.pixels[images.split == "train"], lambda _: time.monotonic() < end
    )
    with torch.inference_mode():
        samples = generator(torch.randn(COUNT, 100, 1, 1)).permute(0, 2, 3, 1).numpy()
    return np.round(127.5 * (samples + 1)).astype(np.uint8), ""


def ours(path, minutes, model):
    run = es.train(path, model, minutes=minutes, progress=False)
    bits = run.results.get("bits_per_dim")
    return run.sample(COUNT), bits.digits if bits else ""


if __name__ == "__main__":
    from estimand.report.pictures import image_grid

    describe_machine()
    Path("runs").mkdir(exist_ok=True)
    path, images = sys.argv[1], es.load_images(sys.argv[1])
    real = images[images.split == "test"][:COUNT]
    header(
        "Model", "Minutes", "DINOv2 frechet", "kernel", "recall", "Local frechet", "bits_per_dim"
    )
    for entry in sys.argv[3:]:
        model, _, own = entry.partition(":")
        minutes = float(own or sys.argv[2])
        job = (dcgan, path, minutes) if model == "torch-dcgan" else (ours, path, minutes, model)
        samples, bits = in_fresh_process(*job)
        dino, local = (es.score(real, samples, features=f, progress=False) for f in (None, "local"))
        figures = (dino[name].digits for name in ("frechet", "kernel", "recall"))
        row(model, f"{minutes:g}", *figures, local["frechet"].digits, bits)
        Path("runs", f"{model}.png").write_bytes(
            image_grid(np.stack(np.split(samples[:48], 2)), "").png
        )
    row("Real images", "", dino["frechet_floor"].digits, "", dino["recall_floor"].digits, "", "")
