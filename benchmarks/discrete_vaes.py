"""Each estimator on binarised MNIST: the test ELBO at equal time, and the gradient's variance.

python benchmarks/discrete_vaes.py MNIST_FOLDER

Variances are of the encoder's gradient of the one-sample bound on 100 training images, all at the
weights that the first estimator of each model reached.
"""

import sys
import tempfile
from pathlib import Path

import equinox as eqx
import jax
from common import describe_machine, header, in_fresh_process, row

import estimand as es
from estimand.models.objectives import Bound
from estimand.runs.estimators import code_estimator

MINUTES = 0.5
SHARED = ["leave-one-out", "nvil", "score", "rebar", "relax", "vimco"]
BIASED = ["reinmax", "straight-through", "gumbel-softmax"]
MODELS = {
    "bernoulli-vae": ["disarm", *SHARED, "measure-valued", *BIASED],
    "categorical-vae": [*SHARED, *BIASED],
}


def trained(mnist, model, estimator, out):
    options = {"likelihood": "bernoulli", "minutes": MINUTES, "nll_images": 200, "progress": False}
    run = es.train(mnist, model, estimator=estimator, **options)
    if out:
        run.save(out)
    return run.results["negative_elbo"].digits, run.results["nll"].digits, f"{run.history.step:,}"


def variance(mnist, folder, estimator):
    if estimator == "vimco":  # Its bound is another one.
        return "-", "-"
    vae = es.load(folder).model
    images = vae.likelihood.observe(jax.random.key(0), es.load_images(mnist).pixels[:100])
    bound = Bound(estimator=code_estimator(estimator, vae.shape, seed=0))

    def program(g, encoder, images):
        bound.program(g, eqx.tree_at(lambda vae: vae.encoder, vae, encoder), images, 1.0)

    draws = 40 if estimator == "measure-valued" else 200
    (found,) = es.compare_estimators(
        program, vae.encoder, [None], args=[images], draws=draws, warm_up=500
    ).values()
    return f"{found.variance.value / len(images) ** 2:,.3g}", f"{1e3 * found.seconds.value:.1f}"


if __name__ == "__main__":
    describe_machine()
    for model, names in MODELS.items():
        print(f"\n{model}\n")
        header("Estimator", "Negative ELBO", "NLL", "Steps", "Variance", "ms")
        with tempfile.TemporaryDirectory() as folder:
            first = Path(folder, "run")
            for name in names:
                out = None if first.exists() else first
                figures = in_fresh_process(trained, sys.argv[1], model, name, out)
                row(name, *figures, *in_fresh_process(variance, sys.argv[1], first, name))
