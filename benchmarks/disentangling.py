"""Disentanglement on dSprites. Usage: disentangling.py DSPRITES.npz MINUTES MODEL[:SEEDS]..."""

import sys
import tempfile

import numpy as np
from common import describe_machine, header, row

import estimand as es

NAMES = ("mig", "dci_disentanglement", "sap", "factor_vae_score", "total_correlation")

if __name__ == "__main__":
    describe_machine()
    path, options = sys.argv[1], {"minutes": float(sys.argv[2]), "progress": False}
    header("Model", "Seed", "Epochs", *NAMES, "Validation negative ELBO")
    for entry in sys.argv[3:]:
        model, _, seeds = entry.partition(":")
        for seed in map(int, seeds or "012"):
            out = tempfile.mkdtemp(prefix=f"{model}-{seed}-")
            run = es.train(path, model, factors=path, seed=seed, out=out, evaluate=False, **options)
            images, best = run.held_out.images, run.history.points[run.history.best]
            results = es.latents(run.encode(images), factors=images.factors)
            figures = (results[name].digits for name in NAMES)
            bound = np.round(best["validation"]["negative_elbo"], 1)
            row(model, seed, round(best["epoch"]), *figures, bound)
