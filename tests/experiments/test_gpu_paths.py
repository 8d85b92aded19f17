"""What a machine with GPUs would run, as far as it can be run without one."""

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from crackgauge.experiments.settings import resolve
from crackgauge.experiments.training import fitting, hardware
from crackgauge.experiments.training.building import build_module
from crackgauge.lightning_modules.networks import SEGMENTERS
from crackgauge.lightning_modules.segmentation import SegmentationModule


@pytest.fixture
def fp16_autocast():
    """`torch.autocast` turns itself off where there is no card."""
    torch.set_autocast_enabled("cuda", True)
    yield
    torch.set_autocast_enabled("cuda", False)


@pytest.mark.slow
@pytest.mark.parametrize("name", SEGMENTERS)
def test_every_network_and_its_loss_stay_on_a_simulated_card_in_fp16(name, fp16_autocast):
    """Fake tensors have a device, a type and strides but no values, and refuse to meet a tensor on the CPU."""
    settings = resolve(None, ["precision=16-mixed", "loss=length-bce-dice"], model=name, budget="smoke")
    with torch.device("meta"):
        module = build_module(settings, pretrained=False)
    with FakeTensorMode(), torch.no_grad():
        on_card = {
            key: torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device="cuda")
            for key, value in [*module.named_parameters(), *module.named_buffers()]
        }
        logits = torch.func.functional_call(module, on_card, torch.empty(2, 3, 64, 96, device="cuda"))
        loss = module.loss(logits, (), torch.empty(2, 1, 64, 96, dtype=torch.uint8, device="cuda"))
        with pytest.raises(RuntimeError, match="device"):  # the simulation does notice
            module.loss(logits, (), torch.empty(2, 1, 64, 96, dtype=torch.uint8))
    assert logits.shape == (2, 1, 64, 96)
    assert (loss.device.type, loss.dtype) == ("cuda", torch.float32)


@pytest.mark.parametrize("job_name", ["train", "interactive"])
@pytest.mark.parametrize("nodes", [1, 2])
def test_under_slurm_each_process_is_started_once(monkeypatch, job_name, nodes):
    """Either srun starts them or Lightning does, however the job was asked for."""
    for name, value in {"JOB_ID": "7", "JOB_NAME": job_name, "NTASKS": "1"}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    for name in ("PROCID", "LOCALID", "NODEID"):
        monkeypatch.setenv(f"SLURM_{name}", "0")
    monkeypatch.setattr(hardware, "has_gpu", lambda: False)
    launcher = fitting._launcher(resolve(model="segnet", devices=3, nodes=nodes))
    trainer = fitting.make_trainer([], 3, nodes, logger=False)
    assert trainer.strategy.cluster_environment.creates_processes_externally == bool(launcher) == (nodes > 1)
    assert nodes == 1 or "--ntasks=6" in launcher


def test_more_devices_than_cards_are_refused_before_any_work(command, monkeypatch, tmp_path):
    monkeypatch.setattr(hardware, "has_gpu", lambda: True)
    monkeypatch.setattr(hardware, "visible_gpus", lambda: ["0"])
    monkeypatch.setattr(hardware, "_capabilities", lambda: [(8, 0)])
    monkeypatch.setattr(hardware, "check_card", lambda: None)
    status, printed = command("train", "--model", "enet", "--devices", 2, "--out", tmp_path / "runs")
    assert status == 2 and "sees 1 GPU" in printed and not (tmp_path / "runs").exists()


def test_a_full_card_names_the_way_out(command, monkeypatch, tmp_path):
    def overflow(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(SegmentationModule, "training_step", overflow)
    status, printed = command("train", "--model", "unet", "--budget", "smoke", "--out", tmp_path)
    assert status == 2 and "Lower batch_size" in printed
