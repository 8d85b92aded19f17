"""Which edits to crackgauge make a run stale, tried on a copy of the text that is read."""

from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

from crackgauge.datamodules.splits import Splits
from crackgauge.experiments import beam_masks, code_fingerprint, settings
from crackgauge.experiments.labelled_sets import LabelledSet
from crackgauge.experiments.segmenter import run_key
from crackgauge.experiments.settings import resolve
from crackgauge.experiments.workspace import Workspace


@pytest.fixture
def edit_changes(monkeypatch):
    def changes(key, file, old, new):
        before, read = key(), Path.read_bytes
        assert old.encode() in (Path(__file__).parents[2] / "src/crackgauge" / file).read_bytes()

        def edited(path):
            return read(path).replace(old.encode(), new.encode()) if path.as_posix().endswith(file) else read(path)

        monkeypatch.setattr(Path, "read_bytes", edited)
        code_fingerprint._read.cache_clear()
        return key() != before

    yield changes
    code_fingerprint._read.cache_clear()


def key_of(model, out, budget="smoke"):
    return run_key(resolve(model=model, budget=budget), LabelledSet("none", Splits((), (), ()), ()), Workspace(out))


@pytest.fixture
def key_changes(edit_changes, tmp_path):
    return lambda file, old, new, model="enet": edit_changes(partial(key_of, model, tmp_path), file, old, new)


@pytest.mark.parametrize(
    "edit",
    [
        ("lightning_modules/losses.py", "_WIDTH_WINDOW_PX = 15", "_WIDTH_WINDOW_PX = 17"),
        ("lightning_modules/networks/layers.py", "CRACK_PRIOR_LOGIT = -4.0", "CRACK_PRIOR_LOGIT = -3.0"),
        ("lightning_modules/networks/deeplab.py", "DILATIONS = (6,", "DILATIONS = (3,", "deeplabv3plus"),
        ("datamodules/augmentation.py", "cv2.INTER_LINEAR", "cv2.INTER_CUBIC"),
        ("detection/spec.py", "0.485", "0.5"),
        ("scoring.py", "CENTRELINE_TOLERANCE_PX = 4", "CENTRELINE_TOLERANCE_PX = 5"),
    ],
)
def test_an_edit_to_what_trains_is_a_new_run(key_changes, edit):
    assert key_changes(*edit)


@pytest.mark.parametrize(
    "line", ["from NETWORKS import build", "from NETWORKS import deeplab", "import NETWORKS.deeplab"]
)
def test_what_a_users_network_borrows_from_us_counts_too(key_changes, tmp_path, monkeypatch, line):
    module = f"borrower_{len(line)}_{line[0]}"
    source = line.replace("NETWORKS", "crackgauge.lightning_modules.networks")
    (tmp_path / f"{module}.py").write_text(f"{source}\ndef make(channels): ...\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert key_changes("lightning_modules/networks/deeplab.py", "DILATIONS = (6,", "DILATIONS = (3,", f"{module}:make")


@pytest.mark.parametrize(
    "edit",
    [
        ("lightning_modules/losses.py", '"""Below one where', '# a remark\n\n    """Less than one where'),
        ("lightning_modules/base.py", "The loss became", "The loss has become"),
        ("lightning_modules/networks/deeplab.py", "DILATIONS = (6,", "DILATIONS = (3,"),
        ("lightning_modules/networks/registry.py", '    "enet": ', '    "new": SegmenterSpec(SegNet),\n    "enet": '),
        ("detection/spec.py", "class BundleSpec(Strict):", "class BundleSpec(Strict):\n    more: int = 1"),
        ("detection/deciding.py", "DEFAULT_SENSITIVITY = 0.5", "DEFAULT_SENSITIVITY = 0.6"),
        ("experiments/onnx_export.py", "OPSET = 17", "OPSET = 18"),
    ],
)
def test_words_other_networks_export_and_deciding_cost_no_training(key_changes, edit):
    assert not key_changes(*edit)


def test_a_network_that_now_starts_pretrained_is_a_new_run(monkeypatch, tmp_path):
    before = key_of("fcn-resnet101", tmp_path, "cpu")
    monkeypatch.setattr(settings, "HUBLESS_WEIGHTS", frozenset())
    assert key_of("fcn-resnet101", tmp_path, "cpu") != before


@pytest.mark.parametrize(
    ("edit", "is_cut_again"),
    [
        (("experiments/beam_masks.py", "trained.record.threshold", "0.5"), True),
        (("detection/probability_map.py", "def with_probability_map(", "def with_probability_map(more, "), True),
        (("lightning_modules/networks/deeplab.py", "DILATIONS = (6,", "DILATIONS = (3,"), False),
        (("detection/deciding.py", "DEFAULT_SENSITIVITY = 0.5", "DEFAULT_SENSITIVITY = 0.6"), False),
    ],
)
def test_rows_are_cut_again_when_the_code_that_cuts_them_changes(edit_changes, tmp_path, edit, is_cut_again):
    trained, beams = SimpleNamespace(key="unet"), SimpleNamespace(fingerprint=lambda: "beams")
    assert edit_changes(partial(beam_masks.rows_stage, trained, beams, Workspace(tmp_path)), *edit) == is_cut_again
