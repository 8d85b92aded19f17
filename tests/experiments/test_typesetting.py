"""One table as Markdown, CSV and LaTeX."""

import re
import shutil
import subprocess
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crackgauge.experiments.studies.typesetting import Column, Table, needs_more_fonts


def latex_of(*names):
    return Table("t", "Title", [Column("Name"), Column("n", "d")], [[name, 1] for name in names], []).as_latex()


def test_names_stay_text(tmp_path):
    rows = [["=C_1\\$", -0.126], ["[a](b) | *c*", None]]
    table = Table("t_%", "50% & more", [Column("Beam"), Column("R²", ".2f")], rows, ["Data: #1."])
    table.write_csv(tmp_path / "t.csv")
    assert "'=C_1\\$,-0.126000,Data: #1." in (tmp_path / "t.csv").read_text("utf-8")
    for line in (r"=C\_1\textbackslash{}\$ & $-$0.13 \\", r"\caption{50\% \& more. Data: \#1.}", "\n{[}a{]}(b) $|$"):
        assert line in table.as_latex()
    assert r"| \[a\](b) \| \*c\* |" in table.as_markdown()


@given(st.text("a1 \n\\{}$&#^_~%|[]*<-"))
def test_no_name_breaks_a_row(name):
    table = Table("t", "Title", [Column("Name"), Column("n", "d")], [[name, 1]], [])
    row = table.as_latex().partition("\\midrule\n")[2].partition("\n\\bottomrule")[0]
    plain = re.sub(r"\\text\w+\{\}|\\[{}$&#_%]|\$[|<-]\$|\{[][*]?\}", "", row.removesuffix(r" & 1 \\"))
    assert not set(plain) & set("\\{}$&#^_~%[*\n")
    assert re.sub(r"\\.", "", table.as_markdown().splitlines()[4]).count("|") == 3


@pytest.mark.parametrize("name", ["Сеть", "橋", "Dąb", "Việt"])
def test_the_file_says_what_to_do_about_letters_that_pdflatex_lacks(name):
    advice, _, table = latex_of(name).partition("\\begin{table}")
    assert "fontspec" in advice and all(line.startswith("%") for line in advice.splitlines()) and name in table


def test_every_letter_that_gets_no_advice_compiles(tmp_path):
    if not (shutil.which("pdflatex") and subprocess.run(["kpsewhich", "adjustbox.sty"], capture_output=True).stdout):
        pytest.skip("needs pdflatex with adjustbox")
    letters = [letter for letter in map(chr, [*range(32, 127), *range(160, 0x2300)]) if letter.isprintable()]
    taken = "".join(letter for letter in letters if not needs_more_fonts(latex_of(letter)))
    latex = latex_of(*textwrap.wrap(taken, 40), "Mu\N{COMBINING DIAERESIS}ller")
    assert set("éřłßλ≥") < set(taken) and not needs_more_fonts(latex)
    paper = rf"\documentclass{{article}}\usepackage{{booktabs,adjustbox}}\begin{{document}}{latex}\end{{document}}"
    (tmp_path / "paper.tex").write_text(paper, "utf-8")
    command = ["pdflatex", "-draftmode", "-interaction=nonstopmode", "paper"]
    finished = subprocess.run(command, cwd=tmp_path, capture_output=True)
    assert finished.returncode == 0, finished.stdout
