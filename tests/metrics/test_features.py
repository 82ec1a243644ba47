import hashlib
import json
import os
import pickle
import shutil
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

import estimand as es
from estimand.metrics.features import inception
from estimand.metrics.features.checkpoints import read_checkpoint
from estimand.metrics.features.dinov2 import dinov2
from estimand.metrics.features.local import local
from estimand.metrics.features.weights import file_sha256, from_address

RECORDED = Path(__file__).parent / "recorded"  # By PyTorch and the peers: see tests/peers.


def test_dinov2_gives_what_transformers_gave(pictures, close):
    assert close(dinov2(None, RECORDED / "dinov2")(pictures), np.load(RECORDED / "dinov2.npy"))


def test_inception_gives_what_torch_fidelity_gave(pictures, close, random_inception, monkeypatch):
    weights = random_inception(json.loads((RECORDED / "inception_layers.json").read_text()))
    monkeypatch.setattr(inception, "read_checkpoint", lambda path: weights)
    path = RECORDED / "zipped.pth"
    network = inception.inception(path, sha256=file_sha256(path))
    features, logits = np.split(np.load(RECORDED / "inception.npy"), [2048], axis=1)
    assert close(found := network(pictures), features) and close(network.classify(found), logits)

    options = {"features": "inception", "weights": path, "quick": True}
    other = es.score(pictures[:2], pictures[1:], sha256=file_sha256(path), **options)
    assert "FID" not in json.dumps(other.to_json()) and other["inception_score"].value >= 1
    monkeypatch.setattr(inception, "SHA256", file_sha256(path))
    assert es.score(pictures[:2], pictures[1:], **options)["frechet"].unit == "FID"


def test_inception_refuses_weights_with_another_hash():
    with pytest.raises(es.InputError, match=f"SHA-256 {file_sha256(RECORDED / 'zipped.pth')}"):
        inception.inception(RECORDED / "zipped.pth")


@pytest.mark.parametrize("name", ["zipped.pth", "legacy.pth"])
def test_both_checkpoint_formats_are_read_and_damage_is_refused(name, tmp_path):
    arrays, table = read_checkpoint(RECORDED / name), np.arange(12).reshape(3, 4)
    expected = {"table": table, "turned": table.T[1:], "count": 7, "half": table}
    assert {k: a.tolist() for k, a in arrays.items()} == {
        k: np.asarray(a).tolist() for k, a in expected.items()
    }
    (tmp_path / name).write_bytes((RECORDED / name).read_bytes()[:-30])
    with pytest.raises(es.InputError, match="not a PyTorch dictionary"):
        read_checkpoint(tmp_path / name)


@settings(max_examples=300)
@given(st.data())
def test_a_damaged_checkpoint_is_refused_or_read_but_never_crashes(tmp_path_factory, data):
    content = bytearray(data.draw(st.sampled_from(sorted(RECORDED.glob("*.pt*")))).read_bytes())
    for at in data.draw(st.lists(st.integers(0, len(content) - 1), min_size=1, max_size=3)):
        content[at] = data.draw(st.integers(0, 255))
    (path := tmp_path_factory.getbasetemp() / "damaged.pth").write_bytes(content)
    try:
        arrays = read_checkpoint(path)
    except es.InputError as error:
        assert "damaged.pth is not a PyTorch dictionary" in str(error)
    else:
        assert all(isinstance(array, np.ndarray) for array in arrays.values())


@pytest.mark.parametrize("zipped", [True, False])
def test_a_checkpoint_cannot_run_code(tmp_path, zipped):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (path := tmp_path / "weights.pth").write_bytes(pickle.dumps(MakesAFolder()))
    if zipped:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("archive/data.pkl", pickle.dumps(MakesAFolder()))
    with pytest.raises(es.InputError, match="mkdir, which is not allowed"):
        read_checkpoint(path)
    assert not (tmp_path / "made").exists()


def test_a_download_is_checked_kept_and_explained_when_it_fails(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "weights.pth").write_bytes(b"weights")
    sha256 = hashlib.sha256(b"weights").hexdigest()
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/weights.pth"
        for wrong in ((address + "x", sha256), (address, "0" * 64)):
            with pytest.raises(es.InputError, match="pass --weights FILE"):
                from_address(*wrong)
        assert from_address(address, sha256).read_bytes() == b"weights"
        server.shutdown()
    assert from_address(address, sha256).read_bytes() == b"weights"


def test_dinov2_says_how_to_supply_its_files(tmp_path, monkeypatch):
    def offline(*_):
        raise ConnectionError("no route")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    with pytest.raises(es.InputError, match=r"no route.*facebook/dinov2-base.*--weights FOLDER"):
        dinov2("dinov2-base")
    with pytest.raises(es.InputError, match="Wanted dinov2-large, but"):
        dinov2("dinov2-large", RECORDED / "dinov2")
    folder = shutil.copytree(RECORDED / "dinov2", tmp_path / "model")
    (folder / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(es.InputError, match="missing or damaged"):
        dinov2(None, folder)


@pytest.fixture(scope="module")
def clothes():
    images = es.load_images("demo")
    return es.load_images(images, labels=np.unique(images.labels, return_inverse=True)[1])


def test_the_local_network_does_not_favour_the_images_it_was_fitted_to(clothes):
    real, fresh = clothes[:400], clothes[400:1400]
    network = local(real.pixels, real.labels)
    own, other = (
        network.classify(network(part.pixels)).argmax(1) == part.labels for part in (real, fresh)
    )
    assert other.mean() > 0.7 and abs(own.mean() - other.mean()) < 0.06
    kernel = es.metrics.kernel_distance(network(real.pixels), network(fresh.pixels))
    assert abs(kernel.value) < 3 * kernel.stderr


@pytest.mark.parametrize("labelled", [True, False])
def test_local_scores_worsen_with_blur_noise_and_lost_classes(clothes, rng, labelled):
    real, rest = clothes[:600], clothes[600:]
    network, fresh = local(real.pixels, real.labels if labelled else None), rest.pixels[:600]
    harms = [
        [gaussian_filter(fresh, (0, sigma, sigma, 0)) for sigma in (0, 0.6, 1.2)],
        [rng.normal(fresh, sigma).clip(0, 255).astype(np.uint8) for sigma in (0, 30, 60)],
        [rest.pixels[rest.labels < kept][:600] for kept in (10, 6, 3)],
    ]
    for sets in harms:
        runs = [
            es.metrics.compare_features(network(real.pixels), network(s), quick=True) for s in sets
        ]
        for name, sign in {"frechet": 1, "kernel": 1, "coverage": -1}.items():
            assert (sign * np.diff([run[name].value for run in runs]) > 0).all(), name
