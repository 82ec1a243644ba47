import estimand as es
from estimand.cli.options import (
    Factors,
    Json,
    Labels,
    NllImages,
    NllSamples,
    Overwrite,
    Range,
    Report,
    RunArgument,
)
from estimand.cli.output import check_report, say, show, stdout_kept_clean


def evaluate(
    run: RunArgument,
    images: str | None = None,
    /,
    *,
    labels: Labels = None,
    factors: Factors = None,
    value_range: Range = None,
    nll_samples: NllSamples = 1000,
    nll_images: NllImages = None,
    ais: bool = False,
    ais_steps: int = 500,
    ais_images: int | None = None,
    episodes: int | None = None,
    horizon: int | None = None,
    seed: int = 0,
    report: Report = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Measure a trained model on images that it never trained on, or a policy on new episodes.

    Args:
        images: The images. By default the run's own test images. For a policy, an environment.
        ais: Add the likelihood by annealed importance sampling, which takes minutes.
        ais_steps: Its steps (default 500). More close in on the true value.
        ais_images: How many images to anneal. By default 4 to 128, by their size.
        episodes: How many episodes to measure a policy on. By default 10 to 100.
        horizon: The step at which they are cut. By default as in training.
        seed: Where the random numbers start (default 0).
    """
    check_report(report, overwrite)
    found = es.load(run)
    if isinstance(found, es.Run):
        results = found.evaluate(
            images,
            labels=labels,
            factors=factors,
            value_range=value_range,
            nll_samples=nll_samples,
            nll_images=nll_images,
            ais=ais,
            ais_steps=ais_steps,
            ais_images=ais_images,
            seed=seed,
            report=report,
            progress=True,
        )
    elif isinstance(found, es.policy.Policy):
        with stdout_kept_clean():
            results = found.evaluate(
                images, episodes=episodes, horizon=horizon, seed=seed, report=report
            )
    else:
        raise es.InputError(
            f"evaluate takes one run or policy; {run} holds a {type(found).__name__.lower()}."
        )
    show(results, json)
    if report is not None:
        say(f"Report: {report}")
