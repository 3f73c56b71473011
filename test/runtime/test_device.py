"""The choice of a device, on machines that are described to torch's queries."""

import warnings

import pytest
import torch

from surgical_perception.errors import UserError
from surgical_perception.runtime import device, gpus
from surgical_perception.runtime.device import choose_device, why_not_gpu

CUDA_13_TARGETS = "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120"
PASCAL, AMPERE, ORIN = (6, 1), (8, 6), (8, 7)
NVIDIA_CARD = {"sys/bus/pci/devices/a/vendor": "0x10de\n", "sys/bus/pci/devices/a/class": "0x030200\n"}


@pytest.fixture
def machine(monkeypatch, tmp_path):
    def describe(*capabilities, targets=CUDA_13_TARGETS, cuda="13.0", driver=(13, 0), files=NVIDIA_CARD):
        def is_available():
            warnings.warn("torch's own account", UserWarning, stacklevel=1)
            return bool(capabilities)

        monkeypatch.setattr(torch.version, "cuda", cuda)
        monkeypatch.setattr(torch.cuda, "is_available", is_available)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capabilities))
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda index: capabilities[index])
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda index: f"Card{index}")
        monkeypatch.setattr(torch.cuda, "get_arch_list", targets.split)
        monkeypatch.setattr(gpus, "_driver_cuda_version", lambda: driver)
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    monkeypatch.setattr(gpus, "_ROOT", tmp_path)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    device._warn_once.cache_clear()
    return describe


@pytest.mark.parametrize(
    ("capability", "targets", "chosen"),
    [
        (AMPERE, CUDA_13_TARGETS, "cuda:0"),
        ((8, 9), CUDA_13_TARGETS, "cuda:0"),
        ((12, 1), CUDA_13_TARGETS, "cuda:0"),
        (PASCAL, CUDA_13_TARGETS, "cpu"),
        ((7, 0), CUDA_13_TARGETS, "cpu"),
        (ORIN, CUDA_13_TARGETS, "cpu"),
        (ORIN, "sm_87", "cuda:0"),
        ((8, 9), "sm_87", "cpu"),
        ((12, 0), "sm_80 sm_90", "cpu"),
        ((12, 0), "sm_90 compute_90", "cuda:0"),
        (AMPERE, "sm_90 compute_90", "cpu"),
        ((9, 0), "sm_90a", "cuda:0"),
        ((10, 3), "sm_100a compute_100a", "cpu"),
        ((10, 3), "sm_100f", "cuda:0"),
        ((12, 0), "compute_100f", "cpu"),
    ],
)
def test_auto_takes_a_gpu_only_if_torch_has_kernels_for_it(machine, caplog, capability, targets, chosen):
    machine(capability, targets=targets)
    assert str(choose_device("auto")) == chosen
    assert (why_not_gpu() is None) == (not caplog.messages) == (chosen != "cpu")


def test_ptx_that_is_newer_than_the_driver_is_no_kernel(machine):
    machine((12, 0), targets="sm_90 compute_90", cuda="12.9", driver=(12, 8))
    assert choose_device().type == "cpu"


def test_a_rocm_build_keeps_its_gpu(machine):
    machine((9, 4), targets="gfx942", cuda=None, driver=None, files={})
    assert str(choose_device()) == "cuda:0"


def test_the_next_usable_gpu_is_taken_unless_one_is_named(machine, caplog):
    machine(PASCAL, AMPERE)
    assert {str(choose_device(name)) for name in ("auto", "cuda", "cuda:1")} == {"cuda:1"}
    assert why_not_gpu() is None
    (said,) = caplog.messages
    assert said.startswith("running on GPU 1, since this torch has no kernels for GPU 0, Card0")
    with pytest.raises(UserError, match=r"cuda:0 is not available: .* no kernels .* capability 6\.1"):
        choose_device("cuda:0")
    with pytest.raises(UserError, match="torch sees 2 GPU"):
        choose_device("cuda:2")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("capabilities", "setup", "visible", "cause"),
    [
        ([], {"cuda": None}, None, "built without CUDA; install a CUDA build"),
        ([], {"cuda": None, "files": {"etc/nv_tegra_release": ""}}, None, "built without CUDA"),
        ([], {"driver": (12, 2)}, None, "needs CUDA 13.0 and the driver stops at 12.2; update"),
        ([], {"driver": (12, 2)}, "1", "the driver stops at 12.2"),
        ([], {"driver": None}, None, "driver was not found"),
        ([], {}, "", "CUDA_VISIBLE_DEVICES='' hides every GPU; unset it"),
        ([], {}, "3", "CUDA_VISIBLE_DEVICES='3' hides"),
        ([], {"cuda": "13.2"}, "0", "CUDA does not start"),
        ([PASCAL], {}, None, "no kernels for GPU 0, Card0 (compute capability 6.1); install"),
        ([ORIN], {"files": {}}, None, "JetPack"),
    ],
)
def test_passing_over_a_gpu_is_explained_once(
    machine, monkeypatch, caplog, capabilities, setup, visible, cause
):
    machine(*capabilities, **setup)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert choose_device("cpu").type == "cpu" and not caplog.messages
    assert choose_device().type == choose_device().type == "cpu"
    assert cause in why_not_gpu()
    assert caplog.messages == [f"running on the CPU, since {why_not_gpu()}"]
    with pytest.raises(UserError) as refusal:
        choose_device("cuda")
    assert str(refusal.value) == f"device cuda is not available: {why_not_gpu()}, or use device auto"


@pytest.mark.parametrize(
    "files",
    [
        {},
        {**NVIDIA_CARD, "sys/bus/pci/devices/a/vendor": "0x8086\n"},
        {**NVIDIA_CARD, "sys/bus/pci/devices/a/class": "0x060400\n"},
    ],
)
def test_a_machine_without_an_nvidia_gpu_gets_no_warning(machine, caplog, files):
    machine(driver=None, files=files)
    assert choose_device().type == "cpu"
    assert why_not_gpu() is None and not caplog.messages
    with pytest.raises(UserError, match="no NVIDIA GPU was found"):
        choose_device("cuda")
