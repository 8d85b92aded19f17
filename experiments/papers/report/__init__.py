"""Builds the HTML report of `crackgauge reproduce`, with CSV and LaTeX for each table, from MLflow's records alone."""

from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from crackgauge.experiments.papers.report import paper1, paper2, paper3
from crackgauge.experiments.papers.report.results import Results
from crackgauge.experiments.studies.typesetting import Table
from crackgauge.storage import write_text
from crackgauge.workspace import Workspace


def write_report(out: Path) -> Path:
    """Write report.html and the tables for the latest `crackgauge reproduce` in `out`. Return the page's path."""
    results = Results(out)
    sections = {paper.TITLE: list(paper.tables_and_figures(results)) for paper in (paper1, paper2, paper3)}
    pages = Environment(
        loader=PackageLoader(__name__), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    path, files = out / "report.html", Workspace(out).tables
    tables = [item for items in sections.values() for item in items if isinstance(item, Table)]
    with files.locked():
        write_text(path, pages.get_template("reproduction.html").render(sections=sections, results=results))
        for table in tables:
            write_text(files.folder / f"{table.name}.tex", table.as_latex())
        for table in tables:  # last, since a spreadsheet may hold one open
            table.write_csv(files.folder / f"{table.name}.csv")
    return path
