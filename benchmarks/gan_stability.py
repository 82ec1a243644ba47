"""Whether the default GAN keeps every class, on every seed, and how it compares with the VAE.

Usage: gan_stability.py IMAGES [TRAINING_IMAGES [SEED...]]. Samples are saved as PNG files in runs/.
"""

import sys
from pathlib import Path

import numpy as np
from common import describe_machine, header, row
from referee import referee

import estimand as es
from estimand.report.pictures import image_grid

MINUTES = 5
NAMES = ("kernel", "frechet", "precision", "recall", "copied", "reconstruction_error")

if __name__ == "__main__":
    describe_machine()
    Path("runs").mkdir(exist_ok=True)
    images, name = es.load_images(sys.argv[1]), Path(sys.argv[1]).name
    count, *seeds = map(int, sys.argv[2:] or [len(images)])
    train, test = images[images.split == "train"][:count], images[images.split == "test"]
    classify, accuracy = referee(images)
    print(f"{name}, {len(train):,} images. The referee is right on {accuracy:.1%} of the test set.")
    header("Model", "Seed", "Steps", "Rarest class", *NAMES, "Warnings")
    for model, seed in [("gan", seed) for seed in seeds or range(3)] + [("vae", 0)] * (not seeds):
        run = es.train(train, model, test=test, minutes=MINUTES, seed=seed, progress=False)
        samples, results = run.sample(5000), run.results
        guesses = classify(samples)
        rarest = min(np.mean(guesses == label) for label in images.classes)
        figures = (results[k].digits if k in results else "" for k in NAMES)
        row(model, seed, run.history.step, f"{rarest:.1%}", *figures, " ".join(results.warnings))
        grid = image_grid(np.stack(np.split(samples[:96], 4)), "")
        Path("runs", f"{model}-{name}-{len(train)}-{seed}.png").write_bytes(grid.png)
