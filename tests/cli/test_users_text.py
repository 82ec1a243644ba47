"""Names and labels stay text, in every report, table and terminal."""

import csv
from pathlib import Path

import pytest
from PIL import Image

SOURCE = "<em>[bold]$a^{$"
LABELS = ["<em>one", "=1+1", "@SUM(1)", "[red]$x^{$"]
FACTOR = "-<em>$\\frac$"


@pytest.mark.slow
def test_markup_and_formulas_stay_text_all_through_the_manual(estimand, bars):
    rows = [["name", FACTOR, "+other"]]
    for at, image in enumerate(bars.pixels[:300, ..., 0]):
        (path := Path(SOURCE, LABELS[at % 4], f"=<em>{at}.png")).parent.mkdir(
            parents=True, exist_ok=True
        )
        Image.fromarray(image).save(path)
        rows.append([path.relative_to(SOURCE), LABELS[at % 3], at % 5])
    Path(SOURCE, LABELS[0], "[blue]<em>.png").write_text("damaged")
    with Path("factors.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)

    assert "[blue]<em>.png" in estimand("inspect", SOURCE).err
    brief = ["--epochs", 1, "--nll-samples", 2, "--factors", "factors.csv"]
    estimand("train", SOURCE, "--conditional", "--out", "run", *brief)
    estimand("encode", "run", SOURCE, "--out", "codes.csv")
    estimand("sample", "run", "--label", LABELS[1], "--out", "samples")
    estimand("latents", "codes.csv", "--factors", "factors.csv", "--report", "latents.html")
    sets = ["--real", SOURCE, "--generated", "samples", "--train", SOURCE]
    said = estimand("score", *sets, "--features", "local", "--report", "score.html")
    assert "coverage[[red]$x^{$]" in said.out or "coverage[<em>one]" in said.out
    few = ["--trials", 1, "--seeds", 1, "--epochs", 1]
    estimand("study", SOURCE, "--models", "vae", "--out", "study", *few)

    for report in ("run/report.html", "latents.html", "score.html", "study/report.html"):
        assert "&lt;em&gt;" in Path(report).read_text()
    assert not any("<em>" in page.read_text() for page in Path().rglob("*.html"))
    for table in ("codes.csv", *Path("study").rglob("*.csv")):
        cells = {cell for row in csv.reader(Path(table).read_text().splitlines()) for cell in row}
        assert not any(cell.startswith(("=", "@", "+")) for cell in cells)
    assert "'=1+1" in Path("codes.csv").read_text()
