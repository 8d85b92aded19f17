import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from crackgauge.errors import TrainingError
from crackgauge.experiments.training import hardware

SCRIPT = Path(__file__).parents[2] / "scripts" / "install_torch.py"
CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"]
CUDA_12_6 = ["sm_50", "sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "sm_90"]
K80, V100, T4, A100, RTX_4060, B200 = (3, 7), (7, 0), (7, 5), (8, 0), (8, 9), (10, 0)
CU126_ARGUMENTS = (
    "install torch==9.1.2+cu126 torchvision==0.3.4+cu126 --index-url https://download.pytorch.org/whl/cu126"
)


@pytest.fixture
def machine(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    def fit(cards, targets=CUDA_13, nvidia_smi=None):
        if nvidia_smi:
            (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{nvidia_smi}'\n")
            (tmp_path / "nvidia-smi").chmod(0o755)
        monkeypatch.setattr(torch.version, "cuda", "13.0")
        monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(cards))
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(cards))
        monkeypatch.setattr(torch.cuda, "get_device_capability", cards.__getitem__)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda index: "Some card")
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: targets)

    return fit


@pytest.mark.parametrize(
    ("cards", "targets", "precision"),
    [
        ([V100] * 4, CUDA_12_6, "16-mixed"),
        ([T4], CUDA_13, "16-mixed"),
        ([RTX_4060], CUDA_13, "bf16-mixed"),
        ([A100, T4], CUDA_13, "16-mixed"),
        ([B200], ["sm_90a", "compute_90"], "bf16-mixed"),
        ([], CUDA_13, "16-mixed"),
    ],
)
def test_supported_cards_pass_and_get_their_native_precision(machine, cards, targets, precision):
    machine(cards, targets)
    hardware.check_card()
    assert hardware.has_gpu() == bool(cards)
    assert hardware.default_precision() == precision


@pytest.mark.parametrize(
    ("cards", "targets", "fix"),
    [
        ([V100], CUDA_13, r"capability 7\.0.*pip install torch==[\d.]+\+cu126 torchvision==[\d.]+\+cu126 .*/cu126$"),
        ([A100, V100], CUDA_13, "GPU 1"),
        ([B200], CUDA_12_6, "/cu130$"),
        ([K80], CUDA_12_6, "CUDA_VISIBLE_DEVICES"),
    ],
)
def test_a_card_without_kernels_is_refused_with_the_fix(machine, cards, targets, fix):
    machine(cards, targets)
    with pytest.raises(TrainingError, match=fix):
        hardware.check_card()


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-in for nvidia-smi is a shell script")
@pytest.mark.parametrize(
    ("answer", "build", "fix"),
    [
        ("Tesla V100-SXM2-32GB, 535.104.05", "13.0", "torch==2.14.1+cu126"),
        ("Tesla V100-SXM2-32GB, 470.57.02", "12.6", "update its driver to version 525"),
        ("NVIDIA RTX 4060, 581.29", None, "/cu130"),
        ("NVIDIA A100, 580.65.06", "13.0", "check that CUDA_VISIBLE_DEVICES"),
        ("Failed to initialize NVML: Driver/library version mismatch", "13.0", "restart the machine"),
    ],
)
def test_cards_that_torch_cannot_see_are_refused_unless_hidden(
    machine, command, monkeypatch, tmp_path, answer, build, fix
):
    machine([], nvidia_smi=answer)
    monkeypatch.setattr(torch.version, "cuda", build)
    status, printed = command("train", "--model", "enet", "--budget", "paper", "--devices", 4, "--out", tmp_path / "o")
    assert status == 2 and fix in printed and "CUDA_VISIBLE_DEVICES=-1" in printed and not (tmp_path / "o").exists()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    hardware.check_card()


def test_a_node_whose_cards_belong_to_other_jobs_passes_and_one_without_nvidia_smi_is_asked(machine, monkeypatch):
    machine([], nvidia_smi="No devices were found")
    hardware.check_card()
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    with pytest.raises(TrainingError, match="Update its driver"):
        hardware.check_card()


def test_the_remedy_for_a_v100_names_the_last_torch_that_has_its_kernels(machine, monkeypatch):
    machine([V100])
    monkeypatch.setattr(hardware, "version", lambda name: "3.0.0")
    with pytest.raises(TrainingError, match=r"torch==2\.14\.1\+cu126"):
        hardware.check_card()


@pytest.mark.skipif(not Path("/proc/cpuinfo").exists(), reason="reads the kernel's list of CPU flags")
def test_cpu_bf16_agrees_with_the_kernel():
    assert hardware.cpu_has_bf16() == ("avx512_bf16" in Path("/proc/cpuinfo").read_text())


@pytest.fixture
def install(tmp_path):
    """Runs the script, with no site-packages, beside an nvidia-smi and a pip that only pretend."""
    if sys.platform == "win32":
        pytest.skip("the stand-in for nvidia-smi is a shell script")
    (tmp_path / "pip.py").write_text("import os, sys; print('pip', *sys.argv[1:]); sys.exit(int(os.environ['STATUS']))")

    def run(answer, *arguments, pins="torchmetrics==1.0\ntorchvision==0.3.4\ntorch==9.1.2  # why\n", pip_status=0):
        (tmp_path / "constraints.txt").write_text(pins)
        if answer is not None:
            (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{answer}'\n")
            (tmp_path / "nvidia-smi").chmod(0o755)
        environment = os.environ | {"PATH": str(tmp_path), "PYTHONPATH": str(tmp_path), "STATUS": str(pip_status)}
        command = [sys.executable, "-S", SCRIPT, "--constraints", tmp_path / "constraints.txt", *arguments]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    return run


@pytest.mark.parametrize(
    "answer", ["7.0, 580.65.06", "8.0, 580.65.06\n7.0, 580.65.06", "6.1, 550.54", "8.0, 535.104.05"]
)
def test_an_older_card_or_driver_gets_the_cuda_12_6_build(install, answer):
    done = install(answer)
    assert done.returncode == 0
    assert done.stdout.splitlines()[-1] == f"pip {CU126_ARGUMENTS}"


@pytest.mark.parametrize(
    ("answer", "says"),
    [
        (None, "No NVIDIA card"),
        ("NVIDIA-SMI has failed", "NVIDIA-SMI has failed"),
        ("7.5, 580.65.06", "default torch supports"),
        ("12.0, 590.44", "default torch supports"),
        ("12.0, 570.86", "Update the driver"),
        ("7.0, 580.65\n10.0, 580.65", "No one torch build"),
    ],
)
def test_otherwise_nothing_is_installed(install, answer, says):
    done = install(answer)
    assert done.returncode == 0
    assert says in done.stdout + done.stderr
    assert "pip install" not in done.stdout


def test_a_login_node_can_install_for_the_cards_of_its_cluster(install):
    assert CU126_ARGUMENTS in install(None, "--capability", "7.0").stdout


def test_a_failed_install_or_a_missing_pin_fails_the_script(install):
    assert install("7.0, 580.65", pip_status=3).returncode == 3
    unpinned = install("7.0, 580.65", pins="torch==9.1.2\n")
    assert unpinned.returncode == 1
    assert "pins no version of torchvision" in unpinned.stderr
