"""Networks and losses that a user names: their own, and smp's on timm's encoders."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn import functional

from crackgauge.errors import SettingsError, TrainingError
from crackgauge.experiments.training.record import read_record
from crackgauge.experiments.training.testing import measure_cost
from crackgauge.labels.decoding import IGNORED
from crackgauge.lightning_modules.losses import build_loss
from crackgauge.lightning_modules.networks import build
from crackgauge.lightning_modules.networks.outputs import checked_outputs
from crackgauge.lightning_modules.onnx_export import export_onnx
from crackgauge.lightning_modules.own_code import source_fingerprint
from crackgauge.photos.pixels import write_image
from crackgauge.synthetic.random_scenes import random_photo

FILES = {
    "mine/__init__.py": "",
    "mine/net.py": "from . import parts\ndef make(channels):\n import sizes\n return parts.conv(channels, sizes.K)\n",
    "mine/parts.py": "from torch import nn\ndef conv(channels, k): return nn.Conv2d(channels, 1, k, padding='same')\n",
    "mine/plots.py": "",
    "sizes.py": "K = 3\n",
    "my_losses.py": (
        "import torch\n"
        "def mean_gap(logits, target, power=1): return ((logits.sigmoid() - target).abs() ** power).mean()\n"
        "def made(power=1): return lambda logits, target: mean_gap(logits, target, power)\n"
        "def sees_all(logits, target, scored, sides): return scored.sum() + 10 * len(sides) + 0 * logits.sum()\n"
        "def unreduced(logits, target): return logits - target\n"
        "def detached(logits, target): return logits.detach().mean()\n"
        "def one_argument(logits): return logits.mean()\n"
    ),
    "branching.py": (
        "import torch\n"
        "class Net(torch.nn.Conv2d):\n"
        "    def __init__(self, channels): super().__init__(channels, 1, 1)\n"
        "    def forward(self, x): return {'aux': super().forward(x), 'out': super().forward(x.cummax(2)[0])}\n"
    ),
    "one_size.py": "from torch.nn import *\ndef make(channels): return Sequential(Conv2d(3, 1, 1), Linear(96, 96))\n",
    "learnt.py": (
        "import torch\n"
        "class Loss(torch.nn.Module):\n"
        "    def __init__(self): super().__init__(); self.shift = torch.nn.Parameter(torch.zeros(()))\n"
        "    def forward(self, logits, target): return ((logits + self.shift).sigmoid() - target).abs().mean()\n"
    ),
    "mistakes.py": (
        "from torch.nn import *\n"
        "def squashed(channels): return Sequential(Conv2d(3, 1, 2, 2), Sigmoid(), Upsample(scale_factor=2))\n"
        "def two_classes(channels): return Conv2d(3, 2, 1)\n"
    ),
    "broken.py": "def make(:\n",
    "timm.py": "def make(channels): ...\n",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    yield tmp_path
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


def batch():
    generator = torch.Generator().manual_seed(0)
    logits, label = torch.randn(2, 1, 8, 8, generator=generator), torch.rand(2, 1, 8, 8, generator=generator) < 0.3
    return logits.requires_grad_(), label.byte()


@pytest.mark.parametrize(
    ("file", "counts"),
    [("mine/net.py", 1), ("mine/parts.py", 1), ("mine/__init__.py", 1), ("sizes.py", 1), ("mine/plots.py", 0)],
)
def test_the_source_is_the_module_and_the_local_ones_that_it_imports(folder, file, counts):
    before = source_fingerprint("mine.net:make")
    (folder / file).write_text(f"{FILES[file]}EDITED = True\n")
    assert (source_fingerprint("mine.net:make") != before) == counts


def test_an_edit_takes_effect_in_a_process_that_imported_the_old_source(folder):
    assert build("mine.net:make").kernel_size == (3, 3)
    (folder / "sizes.py").write_text("K = 5\n")
    assert build("mine.net:make").kernel_size == (5, 5)


@pytest.mark.parametrize(("name", "says"), [("broken:make", "broken.py, line 1"), ("timm:make", "hides yours")])
def test_a_module_that_cannot_be_the_users_is_named(name, says):
    with pytest.raises(SettingsError, match=says):
        build(name)


@pytest.mark.parametrize("name", ["my_losses:mean_gap", "my_losses:made"])
def test_a_loss_or_its_maker_gets_the_options_and_learns_nothing_from_ignored_pixels(name):
    logits, label = batch()
    label[..., :4] = IGNORED
    loss = build_loss(name, {"power": 2}, 1, 1)(logits, [], label)
    loss.backward()
    torch.testing.assert_close(loss, ((logits.sigmoid() - label)[..., 4:] ** 2).sum() / logits.numel())
    assert not logits.grad[..., :4].any() and logits.grad[..., 4:].all()


def test_a_loss_of_an_installed_package_and_side_outputs_of_any_size():
    logits, label = batch()
    sides = [torch.full((2, 1, 2, 2), 1.0), torch.full((2, 1, 4, 4), -2.0)]
    main, one, two = (
        functional.binary_cross_entropy_with_logits(output, label.float())
        for output in (logits, torch.full_like(logits, 1), torch.full_like(logits, -2))
    )
    for name in ("torch.nn:BCEWithLogitsLoss", "bce"):
        torch.testing.assert_close(build_loss(name, {}, 1, 0.5)(logits, sides, label), main + 0.5 * (one + two) / 2)


def test_a_loss_may_ask_for_the_scored_pixels_and_the_side_outputs():
    logits, label = batch()
    label[0] = IGNORED
    assert build_loss("my_losses:sees_all", {}, 1, 1)(logits, ["any", "thing"], label) == 64 + 20


@pytest.mark.parametrize(
    ("name", "options", "says"),
    [
        ("unreduced", {}, "one number"),
        ("detached", {}, "computed from the logits"),
        ("one_argument", {}, "cannot be called with logits, target"),
        ("mean_gap", {"powr": 2}, "target, powr"),
    ],
)
def test_a_faulty_loss_is_named(name, options, says):
    logits, label = batch()
    with pytest.raises((SettingsError, TrainingError), match=says):
        build_loss(f"my_losses:{name}", options, 1, 1)(logits, [], label)


def test_the_main_logits_are_found_among_side_outputs_and_checked():
    images, main, side = torch.zeros(2, 3, 8, 8), torch.zeros(2, 1, 8, 8), torch.zeros(2, 1, 4, 4)
    for outputs in (
        (main, side),
        [main, [side]],
        (main, None, side),
        {"aux": side, "out": main},
        {"a": main, "b": side},
    ):
        logits, (only_side,) = checked_outputs(outputs, images)
        assert logits is main and only_side is side
    with pytest.raises(TrainingError, match=r"\(2, 1, 4, 4\); one logit a pixel is \(2, 1, 8, 8\)"):
        checked_outputs((side, main), images)


def test_the_cost_of_one_convolution_is_known():
    cost = measure_cost(torch.nn.Conv2d(3, 1, 3, padding=1), 3, 64)
    assert (cost.parameters, cost.gflops) == (28, pytest.approx(2 * 27 * 64 * 64 / 1e9)) and cost.ms_per_tile > 0


def test_the_example_trains_and_exports_and_an_edit_to_its_loss_is_a_new_run(command, folder):
    example = Path(shutil.copy(Path(__file__).parents[2] / "examples/my_experiment.py", folder))
    train = (
        "train",
        "--budget",
        "smoke",
        "--model",
        "my_experiment:SmallNet",
        "--set",
        "loss=my_experiment:focal_tversky",
    )
    status, printed = command(*train)
    assert status == 0 and "Bundle: " in printed, printed
    example.write_text(example.read_text().replace("0.75", "0.50"))
    assert "Your source" in command(*train, "--set", "export=false")[1]
    one, two = (read_record(stage) for stage in folder.glob("runs/stages/SmallNet-*"))
    assert one.source_fingerprint != two.source_fingerprint and one.test_scores["loss"] != two.test_scores["loss"]
    assert len(list(folder.glob("runs/bundles/*"))) == 1


def test_a_network_that_cannot_export_keeps_a_checkpoint_that_scores(command, folder):
    status, printed = command("train", "--budget", "smoke", "--model", "branching:Net")
    assert status == 0 and "No bundle: Net cannot be exported" in printed, printed
    checkpoint = Path(printed.partition("Checkpoint: ")[2].splitlines()[0])
    record = read_record(checkpoint.parent)
    (photos,) = folder.glob("runs/stages/rendered-*")
    status, printed = command("evaluate", checkpoint, "--data", photos)
    assert (
        status == 0
        and f"{12 - len(record.photos)} left out" in printed
        and f"{record.test_scores['f1']:.3f}" in printed
    )
    (folder / "branching.py").write_text(FILES["branching.py"].replace("cummax", "cummin"))
    assert "source of branching:Net has changed" in command("evaluate", checkpoint, "--data", photos)[1]


def test_a_network_of_one_size_keeps_its_scores(command, folder):
    settings = "--set", "crop_px=null", "--set", "tiling.resize_px=96"
    status, printed = command("train", "--budget", "smoke", "--model", "one_size:make", *settings)
    assert status == 0 and "No bundle" in printed, printed
    assert read_record(next(folder.glob("runs/stages/make-*"))).cost.tile_px == 96


@pytest.mark.slow
def test_own_code_is_found_by_the_script_with_loader_workers_on_two_processes(folder):
    script = shutil.which("crackgauge", path=sysconfig.get_path("scripts"))
    arguments = "--model mine.net:make --budget smoke --devices 2 --set loss=learnt:Loss --set workers=1"
    finished = subprocess.run([script, "train", *arguments.split()], capture_output=True, text=True)
    assert finished.returncode == 0 and "Bundle: " in finished.stdout, finished.stderr[-3000:]
    (checkpoint,) = folder.glob("runs/stages/*/best_f1.ckpt")
    assert torch.load(checkpoint)["state_dict"]["loss.function.shift"] < 0


@pytest.mark.parametrize(
    ("name", "says"),
    [
        ("upernt/resnet18", "one of unet.*upernet"),
        ("fpn/resnet_18", "Try resnet18"),
        ("segformer/mit-b0", "Try mit_b0"),
        ("fpn/resnet18.nothing", "Invalid pretrained tag"),
        ("unet/test_vit", "needs the decoder dpt"),
    ],
)
def test_a_wrong_decoder_or_encoder_is_named(name, says):
    with pytest.raises(SettingsError, match=says):
        build(name)


DECODERS = "unet unetplusplus manet linknet fpn pspnet deeplabv3 deeplabv3plus pan upernet segformer".split()  # noqa: SIM905


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        *(f"{decoder}/test_resnet" for decoder in DECODERS),
        "dpt/test_vit",
        "fpn/tu-test_convnext",
        "segformer/mit_b0",
        "unet/mobilenet_v2",
    ],
)
def test_every_decoder_learns_from_small_crops_and_runs_on_any_tile(name):
    network = build(name, 4)
    network(torch.randn(2, 4, 64, 64)).mean().backward()
    assert next(network.parameters()).grad is not None
    with torch.no_grad():
        for shape in ((32, 32), (96, 192)):
            assert network.eval()(torch.randn(1, 4, *shape)).shape == (1, 1, *shape)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "unet/test_resnet",
        "fpn/test_convnext",
        "pan/test_resnet",
        "pspnet/test_resnet",
        "upernet/test_resnet",
        "segformer/mit_b0",
    ],
)
def test_a_stock_network_exports_for_tiles_of_any_size(name, folder):
    from crackgauge.detection.runtime import OnnxFunction

    network, tile = build(name).eval(), torch.randn(1, 3, 160, 192)
    export_onnx(network, torch.zeros(1, 3, 64, 64), folder / "net.onnx", dynamic_size=True)
    assert OnnxFunction(folder / "net.onnx")(tile.numpy()) == pytest.approx(network(tile).detach().numpy(), abs=2e-3)


def test_intervals_resample_structures_or_else_the_photos_of_the_only_one(command, folder):
    for number in range(8):
        photo = random_photo(number, (64, 64)).rgb
        write_image(folder / f"walls/images/{number}.png", photo)
        write_image(folder / f"walls/masks/{number}.png", np.eye(64, dtype=np.uint8) * 255)
    for bridges, groups, is_one in (("AABB", 2, False), ("AAAA", 4, True)):
        lines = ["train,C"] * 3 + ["val,D"] + [f"test,{bridge}" for bridge in bridges]
        table = "".join(f"{number}.png,{line}\n" for number, line in enumerate(lines))
        (folder / "walls/splits.csv").write_text(f"photo,split,group\n{table}")
        options = ("--budget", "smoke", "--data", "walls", "--set", "export=false", "--set=labels.allow_misfits=true")
        status, printed = command("train", "--model", "mine.net:make", *options)
        assert status == 0, printed
        (record,) = map(read_record, folder.glob("runs/stages/make-*"))  # tested again, not trained again
        assert (len({photo.group for photo in record.photos}), record.has_one_structure) == (groups, is_one)


def test_a_study_finds_outputs_that_are_no_logits_before_it_trains(command, folder):
    (folder / "a.yaml").write_text("models: ['mistakes:squashed', 'mistakes:two_classes']")
    status, printed = command("study", "a.yaml", "--budget", "smoke", "--check")
    assert status == 2 and "ends in a sigmoid" in printed and "shape (1, 2, 64, 64)" in printed
