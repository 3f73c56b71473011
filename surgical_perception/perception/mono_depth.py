"""Depth from one image, by Surgical-DINO."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from surgical_perception.camera.calibration import Calibration
from surgical_perception.camera.eye import prepare_eyes
from surgical_perception.camera.image import check_image
from surgical_perception.camera.resample import enlarge
from surgical_perception.networks.surgical_dino import SurgicalDino
from surgical_perception.perception.optics import maps_on
from surgical_perception.perception.verdict import Check
from surgical_perception.perception.view_check import ViewChecker, view_shares
from surgical_perception.runtime.device import choose_device
from surgical_perception.runtime.runner import Runner
from surgical_perception.runtime.weights import load_depth_network


@dataclass(frozen=True, eq=False)
class MonoDepthResult:
    depth: np.ndarray  # HxW float32 along z, NaN where unknown. Metres only if `is_metric`.
    is_metric: bool
    image: np.ndarray  # What the depth belongs to: rectified if need be, else the input array itself.
    check: Check


class MonoDepthFrame(nn.Module):
    """All the work on one frame, so that a runner can capture it whole."""

    def __init__(self, network: SurgicalDino) -> None:
        super().__init__()
        network.encoder.merge_lora()
        self.network = network

    def forward(self, image: Tensor, rectification: Tensor | None = None) -> tuple[Tensor, ...]:
        side = self.network.config.input_px
        image, small, field = prepare_eyes([image], [rectification], (side, side))
        shares = view_shares(small, field)
        # Masking at an odd multiple of the network's size leaves the enlargement exact, and cheap.
        depth = self.network(small)
        depth = enlarge(depth, (3 * depth.shape[2], 3 * depth.shape[3]))
        field = F.interpolate(field, depth.shape[2:], mode="nearest-exact")
        depth = enlarge(torch.where(field > 0, depth, torch.nan), image.shape)
        return (depth[0, 0], shares) if rectification is None else (depth[0, 0], shares, image)


class MonoDepth:
    """`MonoDepth()(image).depth`. With a calibration, the depth is that of the rectified image.

    `backbone` is a folder or hub name to use instead of the one that the weights name. With `compile`,
    a GPU compiles each image size in the background, and Python waits for that before it exits.
    """

    def __init__(
        self,
        calibration: Calibration | None = None,
        *,
        weights: str | Path | None = None,
        backbone: str | Path | None = None,
        device: str | torch.device = "auto",
        compile: bool = False,
    ) -> None:
        self.device = choose_device(device)
        network, self.info = load_depth_network(weights, backbone)
        self.runner = Runner(MonoDepthFrame(network), self.device, compile=compile)
        self.checker = ViewChecker()
        self._calibration, self._rectification = calibration, maps_on(self.device, calibration)[0]

    @property
    def calibration(self) -> Calibration | None:
        return self._calibration

    @calibration.setter
    def calibration(self, calibration: Calibration | None) -> None:
        if calibration != self._calibration:
            self._calibration, self._rectification = calibration, maps_on(self.device, calibration)[0]

    @property
    def is_metric(self) -> bool:
        camera = self.info.metric_camera
        return bool(camera and self._calibration and camera.matches(self._calibration))

    def __call__(self, image: np.ndarray) -> MonoDepthResult:
        check_image(image, self._calibration)
        (depth, shares, *rectified), _ = self.runner(image, self._rectification)
        check = self.checker(image, shares)
        if not check.allows_metres:
            depth[:] = np.nan
        return MonoDepthResult(depth, self.is_metric, rectified[0] if rectified else image, check)


class LazyMonoDepth:
    """The shipped model, loaded when it is first needed."""

    def __init__(self, device: torch.device, backbone: str | Path | None) -> None:
        self._device, self._backbone = device, backbone
        self._model: MonoDepth | None = None

    def __call__(self, image: np.ndarray) -> np.ndarray:
        self._model = self._model or MonoDepth(backbone=self._backbone, device=self._device)
        return self._model(image).depth
