"""The two priors at equal time, on images held out of MNIST's and Fashion-MNIST's training sets.

python benchmarks/priors.py MNIST_FOLDER FASHION_FOLDER
"""

import sys

from common import describe_machine, header, in_fresh_process, row

import estimand as es


def held_out_nll(folder, likelihood, prior):
    images = es.load_images(folder)
    train = images[images.split == "train"]
    run = es.train(train, likelihood=likelihood, prior=prior, minutes=0.25, progress=False)
    return run.results["nll"].digits


if __name__ == "__main__":
    describe_machine()
    header("Data", "Standard normal", "Mixture")
    for name, folder, likelihood in (
        ("Binarised MNIST", sys.argv[1], "bernoulli"),
        ("Grey Fashion-MNIST", sys.argv[2], "logistic"),
    ):
        row(
            name,
            *(in_fresh_process(held_out_nll, folder, likelihood, p) for p in ("normal", "mixture")),
        )
