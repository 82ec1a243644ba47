"""The page itself. All text is escaped, and nothing is fetched from elsewhere."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from estimand.report.pictures import Picture
from estimand.storage import write_atomically


@dataclass(frozen=True)
class Table:
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Section:
    title: str
    text: str
    pictures: Sequence[Picture] = ()
    table: Table | None = None
    folded: bool = False


def recipe_section(recipe: Mapping[str, object], text: str) -> Section:
    def shown(value: object) -> str:
        if isinstance(value, dict):
            parts = (f"{name} {shown(part)}" for name, part in value.items() if part is not None)
            return ", ".join(parts)
        return f"{value:.4g}" if isinstance(value, float) else str(value)

    rows = [[name, shown(value)] for name, value in recipe.items() if value not in (None, (), [])]
    return Section("Recipe", text, table=Table(["Setting", "Value"], rows), folded=True)


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    verdict: Sequence[str]
    warnings: Sequence[str]
    sections: Sequence[Section]

    def write(self, path: Path) -> None:
        templates = Environment(
            loader=PackageLoader("estimand.report", "."),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        html = templates.get_template("page.html").render(page=self)
        with write_atomically(path) as file:
            file.write(html.encode(errors="replace"))
