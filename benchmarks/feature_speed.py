"""Images a second through DINOv2-small and Inception, against transformers and torch-fidelity.

Each is timed from 32x32 pixels to features, in float32: once from the start of a process, and
once warm. A peer gets the best of its batch sizes. Inception has random weights.
"""

import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
from common import describe_machine, header, in_fresh_process, row

COUNT, ROUNDS, BATCHES = 128, 3, (4, 16)


def our_dinov2(_):
    from estimand.metrics.features.dinov2 import dinov2

    return dinov2("dinov2-small")


def our_inception(path):
    from estimand.metrics.features.inception import inception
    from estimand.metrics.features.weights import file_sha256

    return inception(path, sha256=file_sha256(path))


def transformers(_):
    import torch
    from PIL import Image
    from transformers import AutoModel

    model = AutoModel.from_pretrained("facebook/dinov2-small").eval()
    mean, deviation = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]) * 255

    @torch.inference_mode()
    def features(pixels):
        large = np.stack([Image.fromarray(p).resize((224, 224), Image.BICUBIC) for p in pixels])
        return model(torch.from_numpy((large - mean) / deviation).permute(0, 3, 1, 2))[1].numpy()

    return features


def torch_fidelity(path):
    import torch
    from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3

    model = FeatureExtractorInceptionV3("inception", ["2048"], str(path))
    return lambda pixels: model(torch.from_numpy(pixels).permute(0, 3, 1, 2).contiguous())[
        0
    ].numpy()


def save_random_inception(path):
    import torch
    from torch_fidelity import feature_extractor_inceptionv3 as module

    kind = module.FeatureExtractorInceptionV3
    with (
        mock.patch.object(module, "load_state_dict_from_url"),
        mock.patch.object(kind, "load_state_dict"),
    ):
        state = kind("inception", ["2048"]).state_dict()
    for name in state:
        if name.endswith("conv.weight"):
            torch.nn.init.kaiming_normal_(state[name])
    torch.save(state, path)


def timed(make, path, batch):
    """Seconds for the first few images, images a second after that, and the features."""
    pixels = np.random.default_rng(0).integers(256, size=(COUNT, 32, 32, 3), dtype=np.uint8)
    started = time.perf_counter()
    network = make(path)
    network(pixels[:4])
    warm = time.perf_counter()
    features = np.concatenate([network(part) for part in np.split(pixels, COUNT // batch)])
    return warm - started, COUNT / (time.perf_counter() - warm), features


if __name__ == "__main__":
    describe_machine("torch", "transformers", "torch-fidelity")
    header("Network", "Start, s", "Peer", "Images a second", "Peer", "Ratio", "Largest difference")
    with tempfile.TemporaryDirectory() as folder:
        in_fresh_process(save_random_inception, path := Path(folder, "inception.pth"))
        for ours, peer in ((our_dinov2, transformers), (our_inception, torch_fidelity)):
            rounds, jobs = [], [(ours, COUNT), *((peer, batch) for batch in BATCHES)]
            for _ in range(ROUNDS):
                found = [in_fresh_process(timed, make, path, batch) for make, batch in jobs]
                rounds.append([result[:2] for result in found])
            (start, *starts), (rate, *rates) = np.median(rounds, axis=0).T
            gaps = np.linalg.norm(found[0][2] - found[1][2], axis=1) / np.linalg.norm(
                found[1][2], axis=1
            )
            cells = (f"{value:.1f}" for value in (start, min(starts), rate, max(rates)))
            name = ours.__name__.removeprefix("our_")
            row(name, *cells, f"{rate / max(rates):.2f}", f"{gaps.max():.0e}")
