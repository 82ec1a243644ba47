"""The manual's commands and plain Python, run on tiny inputs. Its >>> examples are doctests."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import numpyro
import pytest
from numpyro.distributions import Normal
from PIL import Image

import estimand as es
from estimand.studies.ranges import read_ranges

ROOT = Path(__file__).parents[2]
BLOCKS = re.compile(r"^```(sh|py|python|toml)\n(.*?)^```", re.MULTILINE | re.DOTALL)
SMALL = {
    "train": {"minutes": None, "epochs": 1, "nll_samples": 5},
    "study": {"minutes": None, "epochs": 1, "trials": 1, "seeds": 1, "scheduler": None},
}


def snippets(page):
    """All but what needs Slurm."""
    for language, text in BLOCKS.findall(page.read_text()):
        if language == "sh":
            yield from (("sh", x) for x in text.splitlines() if x.startswith("estimand "))
        elif ">>>" not in text and "SLURMCluster" not in text:
            yield language, text


PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if any(snippets(page))
]


def lay_out(bars, trained, page):
    for folder in ("photos", "other-photos", "more-photos", "more-digits", "test", "train"):
        for at, image in enumerate(bars.pixels[: 200 if folder == "photos" else 40, ..., 0]):
            (place := Path(folder, ("cat", "dog")[at % 2])).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(place / f"{at}.png")
    shutil.copy("photos/cat/0.png", "cat.png"), shutil.copy("photos/dog/1.png", "dog.png")
    for name in ("codes", "real", "fake"):
        np.save(name, trained.encode(bars[:90]))
    Path("labels.csv").write_text("label\n" + "a\nb\nc\n" * 30)
    Path("factors.csv").write_text("size,turn\n" + "1,5\n2,5\n3,6\n" * 30)
    if "estimand train" not in page.read_text():
        shutil.copytree("test", "samples")
        for name in ("photos-1", "digits-1"):
            shutil.copytree(trained.path, f"runs/{name}")


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_manual_runs(page, estimand, bars, trained, monkeypatch):
    def shrink(module, name, **small):
        whole = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *x, **given: whole(*x, **given | small))

    for name, small in SMALL.items():
        shrink(es, name, **small)
    for name in ("train", "compare"):
        shrink(es.policy, name, steps=2000)
    lay_out(bars, trained, page)

    def model(x, y):
        numpyro.sample("y", Normal(numpyro.sample("w", Normal()) * x), obs=y)

    for language, text in snippets(page):
        if language == "sh":
            words = shlex.split(text, comments=True)[1:]
            if words[0] == "score" and "real.npy" not in words:  # The others need a download.
                words = [x for x in words if x not in ("--features", "inception")] + [
                    "--features",
                    "local",
                ]
            assert estimand(*words).out
        elif language == "toml":
            Path("ranges.toml").write_text(text)
            assert read_ranges("ranges.toml").for_model("wgan-gp", 1)
        else:
            shutil.rmtree("runs", ignore_errors=True)
            exec(text, {"es": es, "model": model, "x": 1.0, "y": 2.0, "observation": np.zeros(4)})
