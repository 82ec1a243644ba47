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


def torch_dcgan(path, minutes):
    """Radford et al.'s: 64 base channels, 100 latents, Adam at 0.0002 and 0.5, batches of 128."""
    import torch
    from torch import nn
    from torch.nn.functional import softplus

    images = es.load_images(path)
    data = torch.from_numpy(images.pixels[images.split == "train"]).permute(0, 3, 1, 2)
    started = time.monotonic()
    torch.manual_seed(0)

    def up(*sizes):
        return nn.ConvTranspose2d(*sizes, bias=False), nn.BatchNorm2d(sizes[1]), nn.ReLU(True)

    def down(*sizes):
        return nn.Conv2d(*sizes, bias=False), nn.BatchNorm2d(sizes[1]), nn.LeakyReLU(0.2, True)

    generator = nn.Sequential(
        *up(100, 256, 4, 1, 0), *up(256, 128, 3, 2, 1), *up(128, 64, 4, 2, 1),
        nn.ConvTranspose2d(64, 1, 4, 2, 1, bias=False), nn.Tanh(),
    )  # fmt: skip
    critic = nn.Sequential(
        nn.Conv2d(1, 64, 4, 2, 1, bias=False), nn.LeakyReLU(0.2, True),
        *down(64, 128, 4, 2, 1), *down(128, 256, 3, 2, 1), nn.Conv2d(256, 1, 4, bias=False),
    )  # fmt: skip
    for layer in (*generator, *critic):
        if hasattr(layer, "weight"):
            nn.init.normal_(layer.weight, float(isinstance(layer, nn.BatchNorm2d)), 0.02)
    adams = [torch.optim.Adam(net.parameters(), 2e-4, (0.5, 0.999)) for net in (critic, generator)]

    def descend(adam, loss):
        adam.zero_grad()
        loss.mean().backward()
        adam.step()

    while time.monotonic() - started < 60 * minutes:
        real = data[torch.randint(len(data), (128,))] / 127.5 - 1
        fake = generator(torch.randn(128, 100, 1, 1))
        descend(adams[0], softplus(-critic(real)) + softplus(critic(fake.detach())))
        descend(adams[1], softplus(-critic(fake)))
    with torch.inference_mode():
        samples = generator.eval()(torch.randn(COUNT, 100, 1, 1)).permute(0, 2, 3, 1).numpy()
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
        job = (
            (torch_dcgan, path, minutes) if model == "torch-dcgan" else (ours, path, minutes, model)
        )
        samples, bits = in_fresh_process(*job)
        dino, local = (es.score(real, samples, features=f, progress=False) for f in (None, "local"))
        figures = (dino[name].digits for name in ("frechet", "kernel", "recall"))
        row(model, f"{minutes:g}", *figures, local["frechet"].digits, bits)
        Path("runs", f"{model}.png").write_bytes(
            image_grid(np.stack(np.split(samples[:48], 2)), "").png
        )
    row("Real images", "", dino["frechet_floor"].digits, "", dino["recall_floor"].digits, "", "")
