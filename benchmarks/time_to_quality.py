"""Test NLL against Pythae's default VAE, given an eighth of its training time.

python benchmarks/time_to_quality.py MNIST_FOLDER FASHION_FOLDER
"""

import contextlib
import io
import logging
import sys
import tempfile
import time

import numpy as np
from common import describe_machine, header, in_fresh_process, row

import estimand as es
from estimand.metrics.likelihood import negative_log_likelihood

SAMPLES, SAMPLED_IMAGES = 1000, 2000


def pythae(train, test, epochs):
    import torch
    from pythae.data.datasets import BaseDataset
    from pythae.models import VAE, VAEConfig
    from pythae.trainers import BaseTrainer, BaseTrainerConfig
    from pythae.trainers.training_callbacks import TrainingCallback

    torch.manual_seed(0)
    logging.disable(logging.INFO)
    grey, test = (torch.tensor(pixels).reshape(-1, 1, 28, 28) / 255 for pixels in (train, test))
    dataset = BaseDataset(torch.bernoulli(grey), torch.zeros(len(grey)))

    class BinariseAfresh(TrainingCallback):
        def on_epoch_begin(self, training_config, **_):
            dataset.data = (torch.rand_like(grey) < grey).float()

    model = VAE(VAEConfig(input_dim=(1, 28, 28), latent_dim=32, reconstruction_loss="bce"))
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()):
        config = BaseTrainerConfig(
            output_dir=folder,
            num_epochs=epochs,
            learning_rate=1e-3,
            per_device_train_batch_size=128,
        )
        started = time.perf_counter()
        BaseTrainer(model, dataset, training_config=config, callbacks=[BinariseAfresh()]).train()
        seconds = time.perf_counter() - started

    def log_weights(image, samples):
        posterior = model.encoder(image[None])
        noise = torch.randn(samples, 32)
        codes = posterior.embedding + (posterior.log_covariance / 2).exp() * noise
        logits = model.decoder.layers[1][0](model.decoder.layers[0](codes))
        fit = logits @ image.flatten() - torch.nn.functional.softplus(logits).sum(1)
        return fit - (codes**2 - noise**2 - posterior.log_covariance).sum(1) / 2

    with torch.no_grad():
        test = torch.bernoulli(test[torch.randperm(len(test))])
        weights = [
            log_weights(x, SAMPLES if at < SAMPLED_IMAGES else 1) for at, x in enumerate(test)
        ]
    negative_elbo = np.array([-w.mean().item() for w in weights])
    nll = np.array([np.log(SAMPLES) - w.logsumexp(0).item() for w in weights[:SAMPLED_IMAGES]])
    return seconds, negative_log_likelihood(negative_elbo, negative_elbo[:SAMPLED_IMAGES] - nll)


def estimand(train, test, seconds):
    with tempfile.TemporaryDirectory() as folder:
        results = es.train(
            train,
            test=test,
            likelihood="bernoulli",
            minutes=seconds / 60,
            out=folder,
            nll_samples=SAMPLES,
            nll_images=SAMPLED_IMAGES,
            progress=False,
        ).results
    return results["train_seconds"].value, results["nll"]


if __name__ == "__main__":
    describe_machine("torch", "pythae")
    header("Data", "Pythae, s", "Pythae NLL", "estimand, s", "estimand NLL", "Time ratio")
    mnist, fashion = sys.argv[1:3]
    for name, folder, count, epochs in (
        ("MNIST", mnist, 60_000, 30),
        ("Fashion-MNIST", fashion, 60_000, 30),
        ("9,000 of MNIST", mnist, 9000, 100),
        ("9,000 of Fashion-MNIST", fashion, 9000, 100),
    ):
        images = es.load_images(folder)
        train, test = (
            images.pixels[images.split == "train"][:count],
            images.pixels[images.split == "test"],
        )
        their_time, their_nll = in_fresh_process(pythae, train, test, epochs)
        our_time, our_nll = in_fresh_process(estimand, train, test, their_time / 8)
        ratio = f"{their_time / our_time:.1f}"
        row(name, f"{their_time:.1f}", their_nll.digits, f"{our_time:.1f}", our_nll.digits, ratio)
