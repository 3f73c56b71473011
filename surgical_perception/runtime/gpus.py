"""Which GPUs this torch can run on, and what is wrong with the others."""

import ctypes
import os
import re
import warnings
from pathlib import Path

import torch

_GUIDE = "(see docs/install.md)"
_ROOT = Path("/")
# The driver's device, a Jetson, and the library that Windows lends to WSL.
_SIGNS_OF_A_GPU = ("dev/nvidia0", "etc/nv_tegra_release", "usr/lib/wsl/lib/libcuda.so.1")
_NVIDIA_PCI_VENDOR, _DISPLAY_PCI_CLASS = "0x10de", "0x03"
_JETSON_CAPABILITIES = {53, 62, 72, 87, 101}


def gpu_problems() -> list[str | None]:
    """For each GPU that torch sees, the cause and the fix if it cannot be used."""
    with warnings.catch_warnings():  # torch's own warnings would repeat ours, at length.
        warnings.simplefilter("ignore", UserWarning)
        count = torch.cuda.device_count() if torch.cuda.is_available() else 0
        return [_missing_kernels(index) for index in range(count)]


def why_torch_sees_no_gpu() -> str:
    """The cause and the fix."""
    if not torch.version.cuda:
        return f"this torch was built without CUDA; install a CUDA build {_GUIDE}"
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    hidden = f"CUDA_VISIBLE_DEVICES={visible!r} hides every GPU; unset it"
    if visible in ("", "-1"):
        return hidden
    driver = _driver_cuda_version()
    if driver is None:
        return "NVIDIA's driver was not found; install it, or under Docker give --gpus all"
    if driver[0] < _torch_cuda_version()[0]:
        return (
            f"this torch needs CUDA {torch.version.cuda} and the driver stops at {driver[0]}.{driver[1]}; "
            f"update the driver, or install a torch built for CUDA {driver[0]} {_GUIDE}"
        )
    # GPU 0 exists wherever CUDA works, so naming it hides nothing.
    if visible is not None and visible.split(",")[0] != "0":
        return hidden
    return "CUDA does not start; see what nvidia-smi says, and reboot if the driver was just updated"


def machine_has_nvidia_gpu() -> bool:
    """Without asking torch or the driver, since either may be what is wrong."""
    if any(os.path.exists(_ROOT / sign) for sign in _SIGNS_OF_A_GPU):
        return True
    try:
        return any(
            (device / "vendor").read_text().startswith(_NVIDIA_PCI_VENDOR)
            and (device / "class").read_text().startswith(_DISPLAY_PCI_CLASS)
            for device in (_ROOT / "sys/bus/pci/devices").iterdir()
        )
    except OSError:
        return False


def _missing_kernels(index: int) -> str | None:
    # A ROCm build names its targets otherwise, and is taken on trust.
    targets = torch.cuda.get_arch_list() if torch.version.cuda else []
    major, minor = torch.cuda.get_device_capability(index)
    capability = 10 * major + minor
    if not targets or any(_runs_on(target, capability) for target in targets):
        return None
    build = "NVIDIA's torch for your JetPack" if capability in _JETSON_CAPABILITIES else "a torch that has"
    return (
        f"this torch has no kernels for GPU {index}, {torch.cuda.get_device_name(index)} "
        f"(compute capability {major}.{minor}); install {build} {_GUIDE}"
    )


def _runs_on(target: str, capability: int) -> bool:
    """`target` is machine code (sm_86) or PTX (compute_90); `capability` is 89 for 8.9."""
    match = re.fullmatch(r"(sm|compute)_(\d+)([a-z]?)", target)
    if not match:
        return True  # A form newer than this code is no reason to give up the GPU.
    kind, built_for, suffix = match[1], int(match[2]), match[3]
    # The driver compiles PTX for any later GPU, unless the PTX is newer than the driver.
    if kind == "compute" and (_driver_cuda_version() or (0, 0)) < _torch_cuda_version():
        return False
    if kind == "compute" and not suffix:
        return capability >= built_for
    if suffix == "a" or _JETSON_CAPABILITIES & {built_for, capability}:
        return capability == built_for
    return capability // 10 == built_for // 10 and capability >= built_for


def _torch_cuda_version() -> tuple[int, int]:
    major, minor = str(torch.version.cuda).split(".")[:2]
    return int(major), int(minor)


def _driver_cuda_version() -> tuple[int, int] | None:
    """The newest CUDA that the driver supports, as nvidia-smi shows it."""
    version = ctypes.c_int()
    try:
        failed = ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        return None
    return None if failed else (version.value // 1000, version.value % 1000 // 10)
