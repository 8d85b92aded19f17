"""The cache of compiled templates never costs a page."""

import pytest
from jinja2 import DictLoader, Environment

from crackgauge.outputs.template_cache import TemplateCache


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr("crackgauge.outputs.template_cache.user_cache_path", lambda _: tmp_path)
    return tmp_path / "templates"


def page(source):
    return Environment(loader=DictLoader({"page": source}), bytecode_cache=TemplateCache()).get_template("page")


def test_a_changed_template_or_a_damaged_file_is_compiled_again(folder):
    assert page("old {{ 1 }}").render() == "old 1"
    assert page("new {{ 2 }}").render() == "new 2"
    (file,) = folder.iterdir()
    file.write_bytes(file.read_bytes()[:20])
    assert page("new {{ 2 }}").render() == "new 2" and file.stat().st_size > 20


def test_a_page_is_written_where_nothing_can_be_cached(folder):
    folder.write_text("not a folder")
    assert page("{{ 3 }}").render() == "3"
