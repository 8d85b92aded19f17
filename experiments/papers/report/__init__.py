"""Builds the HTML report of `crackgauge reproduce`, and each table's and figure's file, from MLflow alone."""

from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from crackgauge.experiments.papers.report import paper1, paper1_claims, paper2, paper2_claims, paper3
from crackgauge.experiments.papers.report.contents import contents_table
from crackgauge.experiments.papers.report.results import Results
from crackgauge.experiments.studies.typesetting import Table
from crackgauge.storage import write_bytes, write_text
from crackgauge.workspace import Workspace


def write_report(out: Path) -> Path:
    """Write report.html and the tables for the latest `crackgauge reproduce` in `out`. Return the page's path."""
    results = Results(out)
    claims = [paper.claims(results) for paper in (paper1_claims, paper2_claims, paper3)]
    sections = {paper.TITLE: list(paper.tables_and_figures(results)) for paper in (paper1, paper2, paper3)}
    contents = contents_table()
    pages = Environment(
        loader=PackageLoader(__name__), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    path, files = out / "report.html", Workspace(out).tables
    items = [*claims, contents, *(item for section in sections.values() for item in section)]
    tables = [item for item in items if isinstance(item, Table)]
    page = pages.get_template("reproduction.html").render(
        claims=claims, contents=contents, sections=sections, names={item.name for item in items}, results=results
    )
    with files.locked():
        write_text(path, page)
        for item in items:
            if isinstance(item, Table):
                write_text(files.folder / f"{item.name}.tex", item.as_latex())
                write_text(files.folder / f"{item.name}.md", item.as_markdown())
            else:
                write_bytes(files.folder / f"{item.name}.{item.kind}", item.content)
        for table in tables:  # last, since a spreadsheet may hold one open
            table.write_csv(files.folder / f"{table.name}.csv")
    return path
