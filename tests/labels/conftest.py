import pytest

from crackgauge.labels.reading import check_set
from crackgauge.labels.report import Findings
from crackgauge.labels.settings import LabelSettings, SplitSettings
from crackgauge.labels.splits import SplitStore, split_checked


@pytest.fixture
def mine(tmp_path):
    return tmp_path / "mine"


@pytest.fixture
def split(mine, tmp_path):
    """Each photo's split by its name under images/, as training would have it."""

    def run(out="runs", **rule):
        findings, rule = Findings(), SplitSettings(**rule)
        checked = check_set(mine, LabelSettings(), rule, tmp_path / "runs/cache", findings)
        findings.settle()
        samples = split_checked(checked, rule, SplitStore(tmp_path / out / "splits"), findings)
        findings.settle()
        return {sample.name.split("images/")[1].removesuffix(".jpg"): sample.split for sample in samples}

    return run


@pytest.fixture
def check(command, mine, tmp_path):
    return lambda *options: command("data", "check", mine, "--out", tmp_path / "runs", *options)
