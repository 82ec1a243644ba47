from pathlib import Path

import estimand as es
from estimand.cli.options import Factors, Json, Overwrite
from estimand.cli.output import say, show


def latents(
    codes: Path,
    /,
    *,
    labels: Path | None = None,
    factors: Factors = None,
    seed: int = 0,
    report: Path | None = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Judge the codes of any model: probes, clusters and disentanglement.

    Args:
        codes: A .npy, .npz or CSV file with a row for each image.
        labels: A file of the same kinds, with one or more columns of classes or quantities.
        seed: Where the random numbers start (default 0).
        report: An .html file to write a report to.
    """
    from estimand.data.writing import check_output
    from estimand.representation.verdict import verdict

    if report is not None:
        check_output(report, overwrite, (".html",))
    results = es.latents(codes, labels, factors, seed=seed, report=report)
    show(results, json)
    say("\n" + " ".join(verdict(results, results.recipe)))
    if report is not None:
        say(f"Report: {report}")
