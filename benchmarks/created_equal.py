"""The study of Lucic et al. (2018), scaled down: seven GANs and a VAE, on wide ranges.

Usage: created_equal.py MNIST FASHION OUT. It draws OUT/created_equal.png, and can be resumed.
"""

import sys
from pathlib import Path

import numpy as np
from common import describe_machine, header, row
from matplotlib.figure import Figure

import estimand as es

MODELS = ["mm-gan", "ns-gan", "ls-gan", "wgan", "wgan-gp", "dragan", "began", "vae"]
RANGES = {"preset": "wide", "batch_size": 64, "latents": 64}


def main(mnist, fashion, out):
    describe_machine()
    figure = Figure((10, 3.8), layout="constrained")
    sets = {"MNIST": mnist, "Fashion-MNIST": fashion}
    for axes, (name, images) in zip(figure.subplots(1, 2), sets.items(), strict=True):
        found = es.study(images, MODELS, trials=6, epochs=1.5, ranges=RANGES, out=Path(out, name))
        print(f"\n{name}: {' '.join(found.verdict)}\n")
        header("Model", "Test distance", "Best and worst setting", "Diverged")
        for model in MODELS:
            budgets, line, low, high = found.best_by_budget(model)
            axes.plot(budgets, line, label=model)
            axes.fill_between(budgets, low, high, alpha=0.08)
            ends = np.quantile(found.distances(model, "search"), [0, 1])
            figures = (found.results[f"{x}[{model}]"].digits for x in ("frechet", "diverged"))
            row(model, next(figures), "{:.1f} to {:.1f}".format(*ends), next(figures))
        axes.set(title=name, xlabel="Trials", ylabel="Best validation distance", yscale="log")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")
    figure.savefig(Path(out, "created_equal.png"), dpi=100)


if __name__ == "__main__":
    main(*sys.argv[1:])
