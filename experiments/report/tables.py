"""One table, written as HTML cells, CSV and LaTeX."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass

from crackgauge.outputs.tables import as_cell

Cell = float | str | None
_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "²": "$^2$",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
}


@dataclass(frozen=True)
class Column:
    heading: str
    form: str = ""  # a format specification for its numbers
    is_published: bool = False

    @property
    def full_heading(self) -> str:
        return f"{self.heading}, paper" if self.is_published else self.heading


def beside_paper(form: str, *headings: str) -> list[Column]:
    """For each heading, our column and then the published one."""
    return [Column(heading, form, is_published) for heading in headings for is_published in (False, True)]


def interleave(ours: Sequence[Cell], published: Sequence[Cell]) -> list[Cell]:
    return [cell for pair in zip(ours, published, strict=True) for cell in pair]


def _latex(text: str) -> str:
    return re.sub(r"[\\~^²<>|&%$#_{}]", lambda found: _LATEX.get(found[0], f"\\{found[0]}"), text)


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[str]  # the first names the data and the budget

    def texts(self) -> list[list[str]]:
        return [
            [
                cell if isinstance(cell, str) else "" if cell is None else format(cell, column.form)
                for cell, column in zip(row, self.columns, strict=True)
            ]
            for row in self.rows
        ]

    def as_csv(self) -> str:
        """Numbers keep six digits, and every row says where it came from."""
        text = io.StringIO()
        writer = csv.writer(text)
        writer.writerow([*(column.full_heading for column in self.columns), "Notes"])
        for row in self.rows:
            writer.writerow(
                round(cell, 6) if isinstance(cell, float) else as_cell(cell) for cell in (*row, " ".join(self.notes))
            )
        return text.getvalue()

    def as_latex(self) -> str:
        header, *rows = (
            " & ".join(map(_latex, row)) + r" \\"
            for row in ([column.full_heading for column in self.columns], *self.texts())
        )
        lines = [
            "% Needs the packages booktabs and adjustbox.",
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{_latex(' '.join([f'{self.title}.', *self.notes]))}}}",
            rf"\label{{tab:{self.name}}}",
            r"\begin{adjustbox}{max width=\linewidth}",
            rf"\begin{{tabular}}{{{''.join('r' if column.form else 'l' for column in self.columns)}}}",
            *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
            *(r"\end{tabular}", r"\end{adjustbox}", r"\end{table}"),
        ]
        return "\n".join(lines) + "\n"
