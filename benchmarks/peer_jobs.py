"""The jobs of whole_jobs.py, as users do them with other libraries. Usage: peer_jobs.py NAME SIZE.

Each imports only what it needs. None gives standard errors, checks its input or writes a report.
"""

import json
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
from job_inputs import count_regression, take_gradients

MOST_EPOCHS = 400


def read_pngs(n):
    from PIL import Image

    np.stack([Image.open(path).convert("L") for path in sorted(Path(f"{n}-pngs").iterdir())])


def read_photos(n):
    from PIL import Image

    paths = sorted(Path(f"{n}-photos").iterdir())
    np.stack([Image.open(path).convert("RGB").resize((64, 48)) for path in paths])


def _images(name):
    import torch

    arrays = np.load(f"{name}.npz")
    return torch.tensor(arrays["images"])[:, None] / 255, arrays["labels"]


def _ours(n, kind="run"):
    return json.loads(Path(f"{n}-cold-{kind}/metrics.json").read_text())


def _vae(n):
    from pythae.models import VAE

    return VAE.load_from_folder(f"{n}-pythae").eval().requires_grad_(False)


def _save(images):
    np.save("peer.npy", (255 * images).round().byte().numpy())


def train(n):
    """Pythae's default VAE, until its test ELBO is that of our run or has long stopped rising."""
    import torch
    from pythae.data.datasets import BaseDataset
    from pythae.models import VAE, VAEConfig
    from pythae.trainers import BaseTrainer, BaseTrainerConfig
    from pythae.trainers.training_callbacks import TrainingCallback

    torch.manual_seed(0)
    grey, test = _images(n)[0], torch.bernoulli(_images(f"{n}-test")[0])
    dataset = BaseDataset(torch.bernoulli(grey), torch.zeros(len(grey)))
    model = VAE(VAEConfig(input_dim=(1, 26, 22), latent_dim=32, reconstruction_loss="bce"))
    goal, losses = _ours(n)["figures"]["negative_elbo"]["value"], []

    class UntilAsGood(TrainingCallback):
        def on_epoch_end(self, training_config, **_):
            dataset.data = (torch.rand_like(grey) < grey).float()
            with torch.no_grad():
                losses.append(model({"data": test}).loss.item())
            if losses[-1] <= goal or np.argmin(losses) < len(losses) - 10:
                raise InterruptedError

    options = {"learning_rate": 1e-3, "per_device_train_batch_size": 128}
    config = BaseTrainerConfig(output_dir="pythae", num_epochs=MOST_EPOCHS, **options)
    with suppress(InterruptedError):
        BaseTrainer(model, dataset, training_config=config, callbacks=[UntilAsGood()]).train()
    model.save(f"{n}-pythae")
    best = f"Pythae's best is {min(losses):.1f}, in {len(losses)} epochs"
    Path(f"{n}-note.txt").write_text(f"Our negative ELBO on {n} is {goal:.1f}. {best}.")


def evaluate(n):
    """The NLL of as many images as ours, sample metrics on the pixels, and the codes' scores."""
    import torch

    model, (grey, labels) = _vae(n), _images(f"{n}-test")
    model.get_nll(torch.bernoulli(grey[: _ours(n)["recipe"]["nll_images"]]), 1000, 500)
    samples = model.decoder(torch.randn(len(grey), 32)).reconstruction
    _sample_metrics(grey.flatten(1), samples.flatten(1))
    _latent_metrics(model.encoder(grey).embedding.numpy(), labels)


def train_and_evaluate(n):
    train(n)
    evaluate(n)


def dcgan(n):
    from torch_dcgan import train_dcgan

    pixels = np.pad(np.load(f"{n}.npz")["images"], ((0, 0), (1, 1), (3, 3)))
    train_dcgan(pixels[..., None], lambda steps: 128 * steps < 2 * n)


def sample(n):
    from pythae.samplers import NormalSampler

    _save(NormalSampler(_vae(n)).sample(n, batch_size=500))


def encode(n):
    np.save("peer.npy", _vae(n).encoder(_images(n)[0]).embedding.numpy())


def edit(n):
    model, (grey, labels) = _vae(n), _images(n)
    codes = model.encoder(grey).embedding
    direction = codes[labels == 8].mean(0) - codes[labels != 8].mean(0)
    _save(model.decoder(codes + direction).reconstruction)


def interpolate(n):
    grey = _images(n)[0]
    _save(_vae(n).interpolate(grey[:1], grey[1:2]))


def latents(n):
    _latent_metrics(np.load(f"{n}-cold-codes.npy"), np.load(f"{n}-labels.npy"))


def _latent_metrics(codes, labels):
    """Two probes, two clusterings and a silhouette curve, on as many rows as ours."""
    from sklearn import cluster, linear_model, metrics, mixture, model_selection, neighbors

    parts = model_selection.train_test_split(codes[:15_000], labels[:15_000], random_state=0)
    train, test, known, truth = parts
    for probe in (linear_model.LogisticRegression(max_iter=500), neighbors.KNeighborsClassifier()):
        probe.fit(train, known).score(test, truth)
    for groups in (cluster.KMeans(10, n_init=10), mixture.GaussianMixture(10)):
        metrics.normalized_mutual_info_score(truth, groups.fit(train).predict(test))
    for count in range(2, 17):
        metrics.silhouette_score(train[:1200], cluster.KMeans(count).fit_predict(train[:1200]))


def _sample_metrics(real, generated):
    from torch_fidelity import metric_fid, metric_kid, metric_prc

    moments = map(metric_fid.fid_features_to_statistics, (real, generated))
    metric_fid.fid_statistics_to_metric(*moments, verbose=False)
    subset = min(1000, len(real))
    metric_kid.kid_features_to_metric(real, generated, kid_subset_size=subset, verbose=False)
    metric_prc.prc_features_to_metric(generated, real, verbose=False)


def score_features(n):
    import torch

    _sample_metrics(*(torch.from_numpy(np.load(f"{n}-{name}.npy")) for name in "ab"))


def score_images(n):
    import torch
    from feature_speed import transformers

    network, sets = transformers(None), (np.load(f"{n}-{name}.npy") for name in ("real", "other"))
    found = (np.concatenate([network(part) for part in np.split(x, len(x) // 4)]) for x in sets)
    _sample_metrics(*map(torch.from_numpy, found))


def policy(n):
    from policy_speed import tuned_trpo

    model = tuned_trpo("InvertedPendulum-v5", 5 * n, 0)
    model.save(f"{n}-trpo")
    model.get_vec_normalize_env().save(f"{n}-scales")
    evaluate_policy(n)


def evaluate_policy(n):
    from sb3_contrib import TRPO
    from stable_baselines3.common import env_util, evaluation, vec_env

    episodes = _ours(n, "policy")["recipe"]["evaluation_episodes"]
    lanes = env_util.make_vec_env("InvertedPendulum-v5", 10)
    scaled = vec_env.VecNormalize.load(f"{n}-scales", lanes)
    scaled.training = False
    found = evaluation.evaluate_policy(TRPO.load(f"{n}-trpo"), scaled, episodes)[0]
    ours = _ours(n, "policy")["figures"]["return"]["value"]
    Path(f"{n}-policy-note.txt").write_text(f"Return: {ours:.0f}, and sb3-contrib's {found:.0f}")


def nuts(n):
    import jax
    from numpyro.infer import MCMC, NUTS

    model, data = count_regression(n)
    chain = MCMC(NUTS(model), num_warmup=1000, num_samples=1000, progress_bar=False)
    chain.run(jax.random.key(0), **data)
    jax.block_until_ready(chain.get_samples())


def gradients(n):
    """With as many draws as our default takes."""
    import numpyro

    def guide(rates):
        with numpyro.plate("each", n):
            numpyro.sample("z", numpyro.distributions.Poisson(rates))

    def model(rates):
        with numpyro.plate("each", n):
            z = numpyro.sample("z", numpyro.distributions.Poisson(rates))
            numpyro.factor("error", -((z - 2.0) ** 2))

    elbo = numpyro.infer.TraceGraph_ELBO(4)
    take_gradients(lambda rates, key: elbo.loss(key, {}, model, guide, rates), n)


if __name__ == "__main__":
    globals()[sys.argv[1]](int(sys.argv[2]))
