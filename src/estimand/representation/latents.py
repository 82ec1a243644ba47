"""`latents`: how good a set of codes is, whatever made them."""

import os
from importlib.metadata import version

from estimand.data.load import source_name
from estimand.data.tables import Columns, TableSource, read_codes, read_columns
from estimand.errors import InputError, check_seed
from estimand.estimate import Results
from estimand.metrics.vectors import MAX_WIDTH, finite_numbers
from estimand.representation.figures import judge_codes
from estimand.representation.targets import LEAST_ROWS
from estimand.representation.verdict import in_order
from estimand.storage.files import report_path


def latents(
    codes: TableSource,
    labels: TableSource | None = None,
    factors: TableSource | None = None,
    *,
    seed: int = 0,
    report: str | os.PathLike[str] | None = None,
) -> Results:
    """Probes, clusterings, the number of clusters, and disentanglement, each with its error.

    Args:
        codes: A row for each image: an array, a data frame, or a .npy, .npz or CSV file.
        labels: Classes or quantities to predict, in one column or several. A gap is unlabelled.
            By default, a column of `codes` that is headed "label".
        factors: What each image was made from, a column for each factor.
        report: An HTML file to write.

    Raises:
        InputError: A table cannot be read, or the tables differ in length.
    """
    check_seed(seed)
    page = report_path(report)
    found = read_codes(codes)
    shape, notes = found.values.shape, found.notes
    if len(shape) != 2 or shape[0] < LEAST_ROWS or not 1 <= shape[1] <= MAX_WIDTH:
        raise InputError(
            f"The codes must have shape (n, width), with n of {LEAST_ROWS} or more and a width of "
            f"at most {MAX_WIDTH:,}; got {shape}. Give one flat row for each image."
        )
    values = finite_numbers("codes", found.values)

    def columns(source: TableSource | None, role: str) -> Columns:
        if source is None:
            return {}
        table, remarks = read_columns(source, role, len(values), found.keys, "codes")
        notes.extend(remarks)
        return table

    tables = columns(labels, "labels") or found.labels, columns(factors, "factors")
    judged = judge_codes(values, *tables, int(seed))
    named = source_name(codes) if isinstance(codes, str | os.PathLike) else "an array"
    recipe = {"codes": named, **judged.recipe, "estimand": version("estimand")}
    recipe |= {"code_names": found.headings} if found.headings and "factors" in recipe else {}
    results = Results(in_order(judged), recipe, [*notes, *judged.warnings])
    if page:
        from estimand.representation.reporting import write_report  # Matplotlib is slow to import.

        write_report(page, results)
    return results
