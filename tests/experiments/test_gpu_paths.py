"""What a machine with GPUs would run, as far as it can be run without one."""

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from crackgauge.experiments.settings import resolve
from crackgauge.experiments.training import fitting, gpu_check, hardware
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


@pytest.mark.parametrize(
    ("asked", "on_node", "options"),
    [(None, 20, []), (5, 20, ["5"]), (5, 40, ["5"]), (20, 20, ["5"]), (5, None, ["5"]), (1, 2, ["1"])],
)
def test_srun_is_given_the_jobs_cores_for_each_task(monkeypatch, asked, on_node, options):
    for name, value in {"JOB_ID": 7, "CPUS_PER_TASK": asked, "CPUS_ON_NODE": on_node}.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value)) if value else monkeypatch.delenv(f"SLURM_{name}", False)
    launcher = fitting._launcher(resolve(model="enet", devices=4, nodes=2))
    assert [part.partition("=")[2] for part in launcher if part.startswith("--cpus-per-task=")] == options


def test_check_gpu_refuses_an_unknown_check_and_a_machine_without_a_card(command, monkeypatch):
    monkeypatch.setattr(hardware, "has_gpu", lambda: False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert {*SEGMENTERS, "mobilenetv2", "export", "measure", "ddp"} <= set(gpu_check.CHECKS)
    for arguments, message in [([], "Add --small"), (["--only", "unte"], "no check 'unte'")]:
        status, printed = command("check-gpu", *arguments)
        assert status == 2 and message in printed


def test_check_gpu_takes_each_networks_full_size_and_names_the_missing_cuda_runtime(monkeypatch, tmp_path):
    monkeypatch.setattr(gpu_check, "_take_steps", lambda module, images, targets, precision, small: images.shape)
    assert gpu_check.CHECKS["enet"](False, tmp_path) == (16, 3, 640, 640)
    assert gpu_check.CHECKS["shufflenetv2"](False, tmp_path) == (64, 3, 64, 64)
    monkeypatch.setattr(hardware, "has_gpu", lambda: True)
    monkeypatch.setattr(hardware, "default_precision", lambda: "bf16-mixed")
    monkeypatch.setattr(gpu_check, "has_cuda", lambda: False)
    assert gpu_check._settings("enet", "paper").precision == "16-mixed"
    results = []
    gpu_check._run_checks([("measure", gpu_check.CHECKS["measure"])], False, tmp_path, results.append)
    assert results[0].status == "skipped" and "onnxruntime-gpu" in results[0].detail


@pytest.mark.slow
def test_check_gpu_runs_small_on_a_cpu_and_goes_on_past_a_failure(command, monkeypatch, tmp_path):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setitem(gpu_check.CHECKS, "unet", divmod)  # it raises on a check's arguments
    names = ["unet", "segnet", "shufflenetv2", "export", "measure", "ddp"]
    status, printed = command("check-gpu", "--small", "--log", tmp_path / "log", *(f"--only={name}" for name in names))
    lines = [line.split()[:2] for line in printed.splitlines()]
    assert status == 1 and lines[2:-1] == [["FAILED", "unet"], *(["ok", name] for name in names[1:])], printed
    assert "images/s" in printed and "1 of 6 checks failed: unet" in printed
    assert "Traceback" in (tmp_path / "log").read_text()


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
