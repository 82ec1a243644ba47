"""Agreement with torch-fidelity, prdc, clean-fid and transformers. `make peers` runs these.

The last two also check the files in tests/metrics/recorded, against which `make test` compares
without PyTorch. RECORD=1 writes those anew.
"""

import json
import os
from collections import OrderedDict
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from cleanfid.resize import build_resizer
from PIL import Image
from prdc import compute_prdc
from torch_fidelity import (
    feature_extractor_inceptionv3,
    metric_fid,
    metric_isc,
    metric_kid,
    metric_prc,
)
from transformers import AutoModel, Dinov2Config, Dinov2Model

import estimand as es
from estimand.metrics.features.dinov2 import dinov2
from estimand.metrics.features.inception import inception
from estimand.metrics.features.resizing import bicubic_unrounded
from estimand.metrics.features.weights import file_sha256

RECORDED = Path(__file__).parents[1] / "metrics" / "recorded"
RECORDING = bool(os.environ.get("RECORD"))


@pytest.mark.parametrize(("n", "m", "width"), [(3000, 2500, 256), (300, 400, 512), (2000, 2000, 8)])
def test_the_metrics_agree(rng, n, m, width):
    scales = np.arange(1, width + 1) ** -0.5
    real, generated = (
        np.maximum(rng.normal(shift, 1, (count, width)) * scales, 0).astype(np.float32)
        for count, shift in ((n, 0.3), (m, 0.5))
    )
    ours = es.score(real, generated, quick=True)
    x, y = map(torch.from_numpy, (real, generated))
    moments = map(metric_fid.fid_features_to_statistics, (x, y))
    (frechet,) = metric_fid.fid_statistics_to_metric(*moments, verbose=False).values()
    assert ours["frechet"].value == pytest.approx(frechet, rel=1e-4)
    kernel, spread = metric_kid.kid_features_to_metric(x, y, kid_subset_size=250).values()
    assert ours["kernel"].value == pytest.approx(kernel, abs=4.5 * spread / 10)
    theirs = compute_prdc(real, generated, 5) | metric_prc.prc_features_to_metric(y, x)
    for name in ("precision", "recall", "density", "coverage"):
        assert ours[name].value == pytest.approx(theirs[name], abs=1.01 / min(n, m))


def test_the_inception_score_agrees(rng):
    logits = rng.normal(0, 3, (1003, 1008)).astype(np.float32)
    theirs, _ = metric_isc.isc_features_to_metric(torch.from_numpy(logits)).values()
    assert es.metrics.inception_score(logits).value == pytest.approx(theirs, rel=1e-9)


def test_clean_resizing_agrees(pictures):
    for picture in pictures:
        expected = build_resizer("clean")(np.broadcast_to(picture, (*picture.shape[:2], 3)))
        np.testing.assert_array_equal(bicubic_unrounded(picture, 299), expected)


def test_pretrained_dinov2_agrees(pictures, close):
    model = AutoModel.from_pretrained("facebook/dinov2-small")
    assert close(dinov2("dinov2-small")(pictures), _dinov2_features(model, pictures))


def test_inception_agrees_in_both_formats(pictures, close, random_inception, tmp_path):
    kind = feature_extractor_inceptionv3.FeatureExtractorInceptionV3
    with (
        mock.patch.object(feature_extractor_inceptionv3, "load_state_dict_from_url"),
        mock.patch.object(kind, "load_state_dict"),
    ):
        network = kind("inception", ["2048", "logits_unbiased"])
    state = network.state_dict()
    shapes = {name: list(state[name].shape) for name in state if name.endswith("conv.weight")}
    arrays = random_inception(shapes)
    network.load_state_dict(state | {name: torch.from_numpy(a) for name, a in arrays.items()})
    outputs = [network(torch.from_numpy(_in_colour(p)).permute(2, 0, 1)[None]) for p in pictures]
    features, logits = (torch.cat(part).numpy() for part in zip(*outputs, strict=True))
    for zipped in (True, False):
        path = tmp_path / f"{zipped}.pth"
        torch.save(network.state_dict(), path, _use_new_zipfile_serialization=zipped)
        ours = inception(path, sha256=file_sha256(path))
        assert close(found := ours(pictures), features)
        assert close(ours.classify(found), logits)
    if RECORDING:
        (RECORDED / "inception_layers.json").write_text(json.dumps(shapes) + "\n")
        np.save(RECORDED / "inception.npy", np.hstack([features, logits]))
        table = torch.arange(12.0).reshape(3, 4)
        small = OrderedDict(table=table, turned=table.T[1:], count=torch.tensor(7))
        small["half"] = torch.nn.Parameter(table.half())
        torch.save(small, RECORDED / "zipped.pth")
        torch.save(small, RECORDED / "legacy.pth", _use_new_zipfile_serialization=False)
    assert close(np.load(RECORDED / "inception.npy"), np.hstack([features, logits]))


def test_the_recorded_dinov2_is_what_transformers_gives(pictures, close):
    if RECORDING:
        torch.manual_seed(0)
        sizes = {"hidden_size": 12, "num_hidden_layers": 3, "num_attention_heads": 2}
        model = Dinov2Model(Dinov2Config(**sizes, image_size=266, patch_size=14))
        for parameter in model.parameters():
            torch.nn.init.normal_(parameter, std=0.05 if parameter.ndim == 4 else 0.5)
        model.save_pretrained(RECORDED / "dinov2")
        np.save(RECORDED / "dinov2.npy", _dinov2_features(model, pictures))
    model = AutoModel.from_pretrained(RECORDED / "dinov2")
    assert close(np.load(RECORDED / "dinov2.npy"), _dinov2_features(model, pictures))


def _in_colour(picture):
    return picture.repeat(3 // picture.shape[2], axis=2)


def _dinov2_features(model, pictures):
    resized = [Image.fromarray(_in_colour(p)).resize((224, 224), Image.BICUBIC) for p in pictures]
    values = (np.stack(resized) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    with torch.inference_mode():
        return model.eval()(torch.from_numpy(values).float().permute(0, 3, 1, 2))[1].numpy()
