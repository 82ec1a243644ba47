from pathlib import Path

import estimand as es
from estimand.cli.options import Factors, Json, Overwrite, Report
from estimand.cli.output import check_report, say, show


def latents(
    codes: Path,
    /,
    *,
    labels: Path | None = None,
    factors: Factors = None,
    seed: int = 0,
    report: Report = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Judge the codes of any model: probes, clusters and disentanglement.

    Args:
        codes: A .npy, .npz or CSV file with a row for each image.
        labels: A file of the same kinds, with one or more columns of classes or quantities.
        seed: Where the random numbers start (default 0).
    """
    from estimand.representation.verdict import verdict

    check_report(report, overwrite)
    results = es.latents(codes, labels, factors, seed=seed, report=report)
    show(results, json)
    say("\n" + " ".join(verdict(results, results.recipe)))
    if report is not None:
        say(f"Report: {report}")
