"""The manual's links lead somewhere, and the commands and Python names that it shows exist."""

import ast
import re
import shlex
from importlib.util import find_spec
from pathlib import Path

import pytest
import typer

from crackgauge import cli

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
SOURCE_FOLDERS = "src benchmarks datamodules examples experiments lightning_modules scripts sweeps".split()  # noqa: SIM905
SOURCE_SUFFIXES = {".py", ".html", ".js", ".yaml", ".sbatch"}
CODE_BLOCK = re.compile(r"^```\w*\n(.*?)^```", re.MULTILINE | re.DOTALL)

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return CODE_BLOCK.sub("", page.read_text("utf-8"))


def links(page):
    return [link for link in re.findall(r"\]\(([^)]+)\)", prose(page)) if "://" not in link]


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(link, page):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors(target))


def commands(page):
    """The words of each line in a code block, and of each code span."""
    lines = "\n".join(CODE_BLOCK.findall(page.read_text("utf-8"))).splitlines() + re.findall("`([^`]+)`", prose(page))
    shown = (re.sub(r"^CRACKGAUGE_DATA=\S+ ", "", line) for line in lines)
    shown = (line.replace("python experiments/run.py", "crackgauge train") for line in shown)
    return [shlex.split(line, comments=True) for line in shown if re.match("(crackgauge|make|python) ", line)]


@pytest.fixture
def program(monkeypatch):
    apps = []
    monkeypatch.setattr(cli, "_run", apps.append)
    cli.main()
    return typer.main.get_command(*apps)


def options(command):
    own = {name for parameter in command.params for name in parameter.opts + parameter.secondary_opts}
    return own.union({"--help"}, *map(options, getattr(command, "commands", {}).values()))


@every_page
def test_every_link_and_anchor_resolves(page):
    assert [link for link in links(page) if not resolves(link, page)] == []


def test_the_readme_lists_every_page_and_every_picture_is_shown():
    def targets(page):
        return {(page.parent / link.partition("#")[0]).resolve() for link in links(page)}

    assert {page.resolve() for page in PAGES[1:]} <= targets(PAGES[0])
    assert {path.resolve() for path in (ROOT / "docs/pictures").iterdir()} <= set().union(*map(targets, PAGES))


def test_every_page_that_the_source_names_exists():
    sources = [path for name in SOURCE_FOLDERS for path in (ROOT / name).rglob("*") if path.suffix in SOURCE_SUFFIXES]
    mentions = {
        (path.name, mention)
        for path in [*sources, ROOT / "Makefile", ROOT / "pyproject.toml"]
        for mention in re.findall(r"(?<![\w/])docs/[\w/-]+\.\w+(?:#[\w-]+)?", path.read_text("utf-8"))
    }
    assert mentions
    assert [(name, mention) for name, mention in mentions if not resolves(mention, PAGES[0])] == []


@every_page
def test_every_command_shown_exists_with_its_options(page, program):
    makefile = (ROOT / "Makefile").read_text("utf-8")
    for tool, *words in commands(page):
        if tool == "make":
            assert f"\n{words[0]}:" in makefile
        elif tool == "python":
            script = (ROOT / words[0]).read_text("utf-8")
            assert [word for word in words if word.startswith("--") and f'"{word}"' not in script] == []
        else:
            command = program
            while hasattr(command, "commands"):
                command = command.commands[words.pop(0)]
            assert {word for word in words if word.startswith("--")} <= options(command)


@pytest.mark.skipif(not find_spec("torch"), reason="some names need the train extra")
@every_page
def test_every_python_example_parses_and_its_imports_work(page):
    for example in re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL):
        for node in ast.walk(ast.parse(example)):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("crackgauge"):
                exec(ast.unparse(node), {})
