"""The test NLL on dynamically binarised MNIST after ten minutes, with default settings.

python benchmarks/mnist_likelihood.py MNIST_FOLDER [SEED]
"""

import sys

from common import describe_machine

import estimand as es

if __name__ == "__main__":
    describe_machine()
    seed = int(sys.argv[2]) if len(sys.argv) > 2 else 0
    run = es.train(sys.argv[1], likelihood="bernoulli", minutes=10, seed=seed, nll_images=2000)
    print(run.results)
    print(f"{run.history.points[-1]['epoch']:.0f} epochs")
