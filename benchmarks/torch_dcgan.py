"""Radford et al.'s DCGAN: 64 base channels, 100 latents, Adam at 0.0002 and 0.5, batch 128."""

from itertools import count, takewhile

import torch
from torch import nn
from torch.nn.functional import softplus


def train_dcgan(pixels, going):
    """A generator of these 28x28 grey images, trained while `going(steps taken)`."""
    data = torch.from_numpy(pixels).permute(0, 3, 1, 2)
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

    for _ in takewhile(going, count()):
        real = data[torch.randint(len(data), (128,))] / 127.5 - 1
        fake = generator(torch.randn(128, 100, 1, 1))
        descend(adams[0], softplus(-critic(real)) + softplus(critic(fake.detach())))
        descend(adams[1], softplus(-critic(fake)))
    return generator.eval()
