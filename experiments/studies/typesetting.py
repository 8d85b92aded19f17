"""Writes a table as Markdown, CSV, LaTeX or the cells of an HTML page, with users' names escaped for each."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from pathlib import Path

from crackgauge.outputs.spreadsheet import RoundedNumber, write_csv

Cell = float | str | None
# pdfLaTeX cannot set these signs as text, and a model's label often has one.
_MATHS = {"±": "pm", "×": "times", "≤": "leq", "≥": "geq", "≈": "approx", "→": "to", "↑": "uparrow", "↓": "downarrow"}
_GREEK = {
    letter: unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    for letter in "αβγδεζηθικλμνξπρστυφχψω"
}
_MATHS |= _GREEK | {letter: _GREEK[letter.lower()].title() for letter in "ΓΔΘΛΞΠΣΦΨΩ"}
_LATEX = {
    **{sign: f"$\\{name}$" for sign, name in _MATHS.items()},
    **{chr(ord("₀") + digit): f"$_{digit}$" for digit in range(10)},
    "\N{MINUS SIGN}": "$-$",
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "²": "$^2$",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
    # After a row's end or a rule, these would be read as its options.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    '"': "{''}",
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
}
# pdfLaTeX's default fonts have most Latin letters, with dashes, quotes, the ellipsis and the euro, and no other script.
_BEYOND_PDFLATEX = re.compile(
    r"[^\x00-\u017e\u0218-\u021b\u2013\u2014\u2018\u2019\u201c\u201d\u2026\u20ac]|[«»ÐÞðþĄąĐđĘęĦħĮįĸĿŀŉŊŋŦŧŲų]"
)
_FONT_ADVICE = r"""% Plain pdfLaTeX stops at some letters of this table. Rename what holds them, or add to the preamble:
%   for Polish, Icelandic and the like:  \usepackage[T1]{fontenc}
%   for Cyrillic:                        \usepackage[T2A]{fontenc}
%   for Chinese, Japanese or any other:  \usepackage{fontspec}\setmainfont{A FONT THAT HAS THEM}
% The last needs XeLaTeX or LuaLaTeX, which leave out a letter that the font lacks: look at the page.
"""


class Bold(str):
    """The text of a cell that Markdown and LaTeX set in bold."""


@dataclass(frozen=True)
class Column:
    """A table's column. If `is_published`, it holds the figures that a paper published and not our own."""

    heading: str
    form: str = ""  # a format specification for its numbers
    is_published: bool = False
    group: str = ""  # a heading above those of several neighbouring columns, such as a data set's name

    @property
    def full_heading(self) -> str:
        """The heading after that of its group, with ", paper" added if the column holds published figures."""
        return f"{self.group} {self.heading}".lstrip() + ", paper" * self.is_published


def beside_paper(form: str, *headings: str) -> list[Column]:
    """Return two columns for each heading, both in number format `form`: our figure, then the paper's published one."""
    return [Column(heading, form, is_published) for heading in headings for is_published in (False, True)]


def interleave(ours: Sequence[Cell], published: Sequence[Cell]) -> list[Cell]:
    """Alternate our cells with the published ones, to fit the columns of `beside_paper`."""
    return [cell for pair in zip(ours, published, strict=True) for cell in pair]


def needs_more_fonts(latex: str) -> bool:
    """Return whether the text has letters that pdfLaTeX's default fonts lack."""
    return bool(_BEYOND_PDFLATEX.search(latex))


def _latex(text: str) -> str:
    composed = unicodedata.normalize("NFC", text)  # pdfLaTeX cannot set the separate accents that macOS writes
    escaped = "".join(_LATEX.get(letter, letter) for letter in " ".join(composed.split()))
    return re.sub(r"(?<![^\s}])-(?=\d)", "$-$", escaped).replace("--", "-{}-")


def _latex_groups(columns: Sequence[Column]) -> list[str]:
    """Return the line of headings that span groups of these columns, which follow the labels, and its rules."""
    spans, rules, start = [""], [], 2
    for group, members in groupby(column.group for column in columns):
        count = len(list(members))
        spans.append(rf"\multicolumn{{{count}}}{{c}}{{{_latex(group)}}}")
        rules += [rf"\cmidrule(lr){{{start}-{start + count - 1}}}"] if group else []
        start += count
    return [" & ".join(spans) + r" \\", "".join(rules)] if rules else []


def _markdown(text: str) -> str:
    """Escape only what Markdown would interpret: not an underscore inside a word, nor brackets that form no link."""
    return re.sub(r"[\\`*<>|&$~#]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[])|^\[", r"\\\g<0>", " ".join(text.split()))


def _sentence(text: str) -> str:
    return text if text.endswith((".", "?", "!")) else f"{text}."


@dataclass(frozen=True)
class Table:
    """A table with its title and notes. `name` is the stem of its files, and an empty cell is None."""

    name: str
    title: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[str]  # the first note names the data and the training budget
    breaks: Sequence[int] = ()  # columns at which LaTeX splits a wide table, and continues it below

    def texts(self) -> list[list[str]]:
        """Return each row's cells as formatted, unescaped text."""
        return [
            [
                cell if isinstance(cell, str) else "" if cell is None else format(cell, column.form)
                for cell, column in zip(row, self.columns, strict=True)
            ]
            for row in self.rows
        ]

    def _escaped(self, escape: Callable[[str], str], bold: str, columns: Sequence[Column]) -> list[list[str]]:
        """Return the headings of `columns` and then each row of cells, escaped, with `Bold` ones in the form `bold`."""
        rows = [column.full_heading for column in columns], *self.texts()
        return [[bold % escape(text) if isinstance(text, Bold) else escape(text) for text in row] for row in rows]

    def write_csv(self, path: Path) -> None:
        """Write the table as CSV, with numbers to six decimals and the notes in a last column."""
        rows = (
            [*(RoundedNumber(cell, 6) if isinstance(cell, float) else cell for cell in row), " ".join(self.notes)]
            for row in self.rows
        )
        write_csv(path, [*(column.full_heading for column in self.columns), "Notes"], rows)

    def as_markdown(self, findings: Sequence[str] = ()) -> str:
        """Return the title, the table, a list of `findings` and the notes as Markdown."""
        cells = self._escaped(_markdown, "**%s**", self.columns)
        widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
        padded = [
            [
                text.rjust(width) if column.form else text.ljust(width)
                for text, width, column in zip(row, widths, self.columns, strict=True)
            ]
            for row in cells
        ]
        rule = [
            (":" if column.form else "").rjust(width, "-") for width, column in zip(widths, self.columns, strict=True)
        ]
        table = "\n".join(f"| {' | '.join(row)} |" for row in (padded[0], rule, *padded[1:]))
        found = "\n".join(f"- {_markdown(finding)}" for finding in findings)
        paragraphs = [f"## {_markdown(self.title)}", table, found, _markdown(" ".join(self.notes))]
        return "\n\n".join(filter(None, paragraphs)) + "\n"

    def _latex_bands(self) -> list[str]:
        """Return the lines of the LaTeX tabular environment.

        A wide table is split at `breaks` into parts (bands), set one below another, that each repeat the first column.
        """
        cells = self._escaped(_latex, r"\textbf{%s}", [replace(column, group="") for column in self.columns])
        spans = list(pairwise([1, *self.breaks, len(self.columns)]))
        count = max(end - start for start, end in spans)
        aligned = "".join("r" if column.form else "l" for column in self.columns[: count + 1])
        lines = [rf"\begin{{tabular}}{{{aligned}}}"]
        for start, end in spans:
            header, *rows = (" & ".join([row[0], *row[start:end]]) + r" \\" for row in cells)
            rule = r"\toprule" if start == 1 else r"\midrule[\heavyrulewidth]"
            lines += [rule, *_latex_groups(self.columns[start:end]), header, r"\midrule", *rows]
        return [*lines, r"\bottomrule", r"\end{tabular}"]

    def as_latex(self) -> str:
        """Return a LaTeX `table` environment, which needs the packages booktabs and adjustbox."""
        lines = [
            "% Needs the packages booktabs and adjustbox.",
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{_latex(' '.join([_sentence(self.title), *self.notes[:1]]))}}}",
            rf"\label{{tab:{re.sub('[^A-Za-z0-9]+', '-', self.name)}}}",
            r"\smallskip",
            r"\begin{adjustbox}{max width=\linewidth}",
            *self._latex_bands(),
            r"\end{adjustbox}",
            rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize {_latex(' '.join(self.notes[1:]))}}}",
            r"\end{table}",
        ]
        latex = "\n".join(lines) + "\n"
        return _FONT_ADVICE + latex if needs_more_fonts(latex) else latex
