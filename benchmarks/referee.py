"""A classifier that is independent of estimand, for judging what samples show."""

import numpy as np
from scipy.ndimage import gaussian_filter, shift
from sklearn.neural_network import MLPClassifier


def referee(images):
    """A function from pixels to labels, fitted on the training images, and its test accuracy."""
    train, test = (images[images.split == part] for part in ("train", "test"))
    moved = [shift(train.pixels[at::4], (0, *step, 0), order=0) for at, step in enumerate(STEPS)]
    pixels = np.concatenate([train.pixels, *moved])
    labels = np.concatenate([train.labels, *(train.labels[at::4] for at in range(4))])
    network = MLPClassifier((256,), learning_rate_init=2e-3, batch_size=256, random_state=0)
    inputs = _flat(pixels)
    for _ in range(6):
        network.partial_fit(inputs, labels, classes=images.classes)

    def classify(pixels):
        return network.predict(_flat(pixels))

    return classify, np.mean(classify(test.pixels) == test.labels)


STEPS = [(0, 1), (0, -1), (1, 0), (-1, 0)]


def _flat(pixels):
    smooth = gaussian_filter(pixels / np.float32(255), (0, 0.5, 0.5, 0))
    return smooth.reshape(len(pixels), -1)
