"""How often a sample is of the class asked for. Usage: conditional_samples.py MNIST MINUTES"""

import sys

import numpy as np
from common import describe_machine, header, row
from referee import referee

import estimand as es

if __name__ == "__main__":
    describe_machine()
    images = es.load_images(sys.argv[1])
    classify, accuracy = referee(images)
    header("Images", "Of the asked class, %")
    row("Real test images", f"{100 * accuracy:.1f}")
    for model in ("vae", "gan"):
        options = {"minutes": float(sys.argv[2]), "evaluate": False, "progress": False}
        run = es.train(images, model, conditional=True, **options)
        hits = [classify(run.sample(500, label=k, seed=k)) == k for k in run.classes]
        row(model, es.Estimate.of_mean(100.0 * np.concatenate(hits)).digits)
