import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from pydantic import BaseModel

from crackgauge.errors import SettingsError
from crackgauge.experiments.settings import BUDGETS, PRESET_NAMES, PRESETS, RunSettings, resolve
from crackgauge.lightning_modules.networks import SEGMENTERS


@pytest.mark.parametrize("preset", sorted({*PRESET_NAMES} - {"finetune"}))
def test_every_preset_resolves_for_every_model_and_budget(preset):
    assert all(
        resolve(model=model, preset=preset, budget=budget).budget == budget
        for model in SEGMENTERS
        for budget in BUDGETS
    )


def test_the_paper_budget_is_each_papers_own():
    one, two, three = (
        resolve(model=model, preset=preset, budget="paper")
        for model, preset in (("attention-unet", None), ("enet", None), ("unet", "paper3"))
    )
    assert (one.optimiser.name, one.optimiser.step_epochs, one.optimiser.step_factor, one.epochs) == (
        "sgd",
        25,
        0.1,
        50,
    )
    assert (one.crack_weight, one.tiling.tile_px, one.tiling.overlap_px) == (200, 256, 0)
    assert (two.optimiser.name, two.optimiser.learning_rate, two.batch_size, two.patience) == ("adam", 1e-4, 16, 50)
    assert (two.tiling.resize_px, two.fourth_channel.min_crack_share, len(two.fourth_channel.ensemble)) == (640, 0.1, 4)
    assert (three.epochs, three.steps_per_epoch, three.tiling.resize_px, three.split.max_photos) == (25, 512, 256, 8192)
    assert all((run.augment, run.loss) == ("none", "bce") for run in (one, two, three))
    assert [run.model_options for run in (one, two, three)] == [{}, {}, {"batch_norm": False}]


def test_a_file_overrides_the_preset_and_flags_the_file(tmp_path):
    (tmp_path / "run.yaml").write_text("model: unet\nepochs: 7\nseed: 1\noptimiser: {weight_decay: 0.5}\n")
    settings = resolve(tmp_path / "run.yaml", ["optimiser.learning_rate=1e-5"], seed=2, budget="paper")
    assert (settings.preset, settings.epochs, settings.seed) == ("paper2", 7, 2)
    assert (settings.optimiser.name, settings.optimiser.weight_decay, settings.optimiser.learning_rate) == (
        "adam",
        0.5,
        1e-5,
    )


def test_saved_settings_repeat_the_run(tmp_path):
    settings = resolve(None, ["fourth_channel.folds=3"], model="segnet", channels=4, budget="cpu")
    (tmp_path / "settings.yaml").write_text(yaml.safe_dump(settings.model_dump(mode="json")))
    assert resolve(tmp_path / "settings.yaml") == settings


def test_the_v100_file_sets_half_precision():
    assert resolve(PRESETS / "v100.yaml", model="enet").precision == "16-mixed"


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("epoch=3", "epoch: there is no such setting"),
        ("optimiser.lr=1", "optimiser.lr: there is no such setting"),
        ("epochs=many", "epochs: .*integer"),
        ("epochs", "key=value"),
        ("crop_px=100", "multiple of 32"),
        ("budget=huge", "smoke, cpu, paper"),
        ("model=resnet", "module:callable"),
        ("loss=dice", "bce-dice.*module:callable"),
        ("loss_options.gamma=2", "bce has none"),
    ],
)
def test_a_wrong_setting_is_named(assignment, message):
    with pytest.raises(SettingsError, match=message):
        resolve(None, [assignment], model="enet", budget="cpu")


def test_a_missing_model_is_named():
    with pytest.raises(SettingsError, match=r"No --model is given.*enet"):
        resolve()


@pytest.mark.slow
def test_a_wrong_setting_is_refused_before_lightning_is_imported():
    """Lightning cannot be imported without torchmetrics."""
    script = "import sys; sys.modules.update(torchmetrics=None); from crackgauge.cli import main; main()"
    command = [sys.executable, "-c", script, "train", "--model", "enet", "--set", "epoch=3"]
    assert "no such setting" in subprocess.run(command, capture_output=True, text=True).stderr


def test_the_manual_names_every_setting():
    def names(model):
        for name, field in model.model_fields.items():
            yield name
            if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
                yield from names(field.annotation)

    manual = (Path(__file__).parents[2] / "docs/settings.md").read_text()
    assert set(names(RunSettings)) - set(re.findall(r"\w+", " ".join(re.findall("`(.+?)`", manual)))) == set()


def test_a_number_with_an_exponent_reaches_a_users_code_as_a_number(tmp_path):
    (config := tmp_path / "mine.yaml").write_text("loss: my:loss\nloss_options: {scale: 1e3}\n")
    settings = resolve(config, ["loss_options.eps=1e-6", "labels.crack=00e000"], model="unet")
    assert settings.loss_options == {"scale": 1000.0, "eps": 1e-6} and settings.labels.crack == ("00e000",)
    config.write_text("epochs: 1\nepochs: 2\n")
    with pytest.raises(SettingsError, match="epochs is given twice"):
        resolve(config, model="unet")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8-sig", "utf-16"])
def test_a_file_is_read_as_windows_saves_it(tmp_path, encoding):
    (tmp_path / "mine.yaml").write_bytes("# Größe\r\nmodel: unet\r\ndata: béton\r\n".encode(encoding))
    assert resolve(tmp_path / "mine.yaml").data == "béton"
