"""The adversarial autoencoder as a classifier and a clusterer. Usage: few_labels.py MNIST MINUTES

The labelled images are the first of each class. The baseline is the same encoder with the same
warps, trained on those alone.
"""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax
from common import describe_machine, header, row

import estimand as es
from estimand.networks.adversarial import Pyramid
from estimand.networks.augmenting import warped

BASELINE_STEPS = 2000


def labels_alone(known, test):
    network = Pyramid((), (), 384, 2).critic(np.random.default_rng(0), (28, 28, 1), 10, norm=False)
    adam = optax.adam(optax.linear_schedule(1.5e-3, 0, BASELINE_STEPS))
    pixels, labels = jnp.asarray(known.pixels / 255), jnp.asarray(known.labels)

    def loss(network, key):
        row_key, key = jax.random.split(key)
        rows = jax.random.randint(row_key, (128,), 0, len(labels))
        logits = network(3 * warped(key, pixels[rows]) - 0.4)
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels[rows]).mean()

    def step(state, key):
        update, moments = adam.update(jax.grad(loss)(state[0], key), state[1])
        return (optax.apply_updates(state[0], update), moments), None

    keys = jax.random.split(jax.random.key(0), BASELINE_STEPS)
    (network, _), _ = jax.lax.scan(step, (network, adam.init(network)), keys)
    return np.mean(network(3 * jnp.asarray(test.pixels / 255) - 0.4).argmax(axis=1) != test.labels)


if __name__ == "__main__":
    describe_machine()
    images = es.load_images(sys.argv[1])
    train, test = (images[images.split == part] for part in ("train", "test"))
    options = {"test": test, "minutes": float(sys.argv[2]), "progress": False}
    header("Task", "Labels trained on", "Test error, %", "On the labels alone, %")
    for count in (1000, 100):
        rows = np.concatenate([np.flatnonzero(train.labels == c)[: count // 10] for c in range(10)])
        labels = np.where(np.isin(np.arange(len(train)), rows), train.labels.astype(str), "")
        results = es.train(train, "aae", labels=labels, **options).results
        error = results["classification_error"].scaled(100, "").digits
        used, alone = sum(results.recipe["class_counts"]), labels_alone(train[rows], test)
        row(f"{count:,} labels", used, error, f"{100 * alone:.1f}")
    results = es.train(train.pixels, "aae", clusters=30, **options).results
    row("30 clusters", 0, results["cluster_error"].scaled(100, "").digits, "")
