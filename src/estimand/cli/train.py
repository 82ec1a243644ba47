import re
from pathlib import Path

import estimand as es
from estimand.cli.options import ImagesArgument, Json, Labels, NllImages, NllSamples, Range, Size
from estimand.cli.output import say, show


def train(
    images: ImagesArgument,
    /,
    *,
    model: str | None = None,
    out: Path | None = None,
    minutes: float | None = None,
    epochs: float | None = None,
    test: str | None = None,
    labels: Labels = None,
    size: Size = None,
    value_range: Range = None,
    seed: int | None = None,
    resume: bool = False,
    likelihood: str | None = None,
    prior: str | None = None,
    network: str | None = None,
    latents: int | None = None,
    categories: int | None = None,
    estimator: str | None = None,
    beta: float | None = None,
    bound_samples: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    nll_samples: NllSamples = 1000,
    nll_images: NllImages = None,
    json: Json = False,
) -> None:
    """Learn a model of the images, and write a report on how good it is.

    Args:
        model: vae (default), iwae, beta-vae, bernoulli-vae or categorical-vae.
        out: A new folder for the run. By default runs/NAME-1, then runs/NAME-2, and so on.
        minutes: The time for training. By default 0.6 to 5, by the amount of data.
        epochs: Passes over the images, in place of --minutes. Repeatable from --seed.
        test: Images to evaluate on. By default the set's own test images, or a tenth of it.
        seed: Where the random numbers start (default 0).
        resume: Go on with an interrupted run: the one in --out, or else the latest of this name.
        likelihood: bernoulli (default for binary images), logistic (for others) or gaussian.
        prior: mixture (default); normal for continuous codes; uniform for discrete ones.
        network: dense (default for small grey images) or conv.
        latents: How many make up an image's code.
        categories: How many values each latent of categorical-vae can take (default 8).
        estimator: For discrete codes. Unbiased: disarm, leave-one-out, vimco, rebar, relax, nvil,
            score, measure-valued or enumerate. Biased: gumbel-softmax, straight-through or reinmax.
        beta: The weight of the rate in the objective (default 1; 4 for beta-vae).
        bound_samples: Draws of the code in the objective (default 1; 5 for iwae and vimco).
        batch_size: Images a step.
        learning_rate: The peak step size.
    """
    out = out or _numbered_folder(images, latest=resume)
    try:
        run = es.train(
            images,
            model,
            out=out,
            minutes=minutes,
            epochs=epochs,
            test=test,
            labels=labels,
            size=size,
            value_range=value_range,
            seed=seed,
            resume=resume,
            likelihood=likelihood,
            prior=prior,
            network=network,
            latents=latents,
            categories=categories,
            estimator=estimator,
            beta=beta,
            bound_samples=bound_samples,
            batch_size=batch_size,
            learning_rate=learning_rate,
            nll_samples=nll_samples,
            nll_images=nll_images,
        )
    except KeyboardInterrupt as interrupt:
        interrupt.add_note(f"To go on, repeat the command with --out {out} --resume.")
        raise
    assert run.results is not None
    show(run.results, json)
    say(f"\n{' '.join(run.verdict)}\nReport: {out / 'report.html'}")


def _numbered_folder(images: str, latest: bool) -> Path:
    """The folder after the highest-numbered one for these images, or that one itself."""
    name = re.sub(r"[^\w-]+", "-", Path(images).resolve().name.partition(".")[0]) or "images"
    suffixes = (folder.name.removeprefix(f"{name}-") for folder in Path("runs").glob(f"{name}-*"))
    last = max((int(suffix) for suffix in suffixes if suffix.isdecimal()), default=0)
    return Path("runs", f"{name}-{last if latest and last else last + 1}")
