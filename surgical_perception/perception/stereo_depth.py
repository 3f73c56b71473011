"""Metric depth from a stereo pair, by CMMCAN. It matches in two dimensions, so rows need not line up."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from surgical_perception.camera import limits
from surgical_perception.camera.disparity import MAX_DEPTH_M
from surgical_perception.camera.eye import prepare_eyes
from surgical_perception.camera.field import dilate, erode, field_to_the_edge
from surgical_perception.camera.image import check_image, to_grey
from surgical_perception.camera.resample import enlarge, halve, sample_at
from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.errors import UserError
from surgical_perception.networks.cmmcan import Cmmcan
from surgical_perception.networks.cmmcan.layers import cell_centres
from surgical_perception.perception import dense
from surgical_perception.perception.mono_depth import LazyMonoDepth
from surgical_perception.perception.optics import maps_on
from surgical_perception.perception.polish import local_mean, polish_across
from surgical_perception.perception.probe import probe_of
from surgical_perception.perception.rig_check import RigChecker
from surgical_perception.perception.verdict import Check
from surgical_perception.runtime.device import choose_device
from surgical_perception.runtime.runner import Runner

_MIN_CHANCE, _MIN_CHANCE_AROUND = 0.3, 0.5  # Of being visible and within 3 px at the working size.
_VOUCHED_CELLS = 4
_EDGE_PX = 2.5  # A step in disparity that is not interpolated across.


@dataclass(frozen=True, eq=False)
class StereoDepthResult:
    depth: np.ndarray  # HxW float32, metres along z; NaN where unknown, and everywhere if `check.problem`
    disparity: np.ndarray  # Left x less right x, in rectified pixels
    confidence: np.ndarray  # The chance of being within 1 px at the working size; 0 where unknown
    image: np.ndarray  # The rectified left image; the input array itself if it needs no rectifying.
    check: Check


class StereoFrame(nn.Module):
    def __init__(self, network: Cmmcan, working_px: int) -> None:
        super().__init__()
        self.network, self.working_px = network, working_px

    def forward(
        self, left: Tensor, right: Tensor, left_map: Tensor | None, right_map: Tensor | None, geometry: Tensor
    ) -> tuple[Tensor, ...]:
        """`geometry` is focal length times baseline, and the disparity at infinity."""
        height, width = left.shape[:2]
        size = dense.working_size(height, width, self.working_px)
        eyes = prepare_eyes([left, right], [left_map, right_map], size, speckle_counts=True)
        greys = to_grey(eyes.small)
        first, second = self.network.encode(greys).split()
        matching = self.network.match(first, second.descriptors, torch.ones_like(greys[:1, :, :1, :1]))
        level = matching.levels[-1]

        flow, logits, _ = level
        targets = (cell_centres(flow.shape[2], flow.shape[3], 2, flow.device) + flow).permute(0, 2, 3, 1)
        half = halve(greys)
        fields = field_to_the_edge(eyes.field, half)
        in_both = fields[:1] * sample_at(dilate(fields[1:], 3), targets, size) > 0.3
        # The surroundings tell the depth of a glint, but not of a burnt-out patch.
        burnt_out = dilate(erode((half[:1] > 0.97).float(), 5), 5) > 0
        # A doubtful cell among sure ones is mostly right; a hopeful one among doubtful ones is not.
        chance = logits[:, 1:].sigmoid()
        known = in_both & ~burnt_out & (chance > _MIN_CHANCE) & (local_mean(chance, 8) > _MIN_CHANCE_AROUND)
        confidence = enlarge(logits[:, :1].sigmoid(), (height, width))
        # Where the rig's vertical error pushes a few rows out of the other eye, the rows beside them vouch.
        outside = (targets[:, None, ..., 1] - (size[0] - 1) / 2).abs() > size[0] / 2 - 3
        beside = F.max_pool2d(known.float(), (2 * _VOUCHED_CELLS + 1, 1), 1, (_VOUCHED_CELLS, 0)) > 0
        known = known | (outside & beside & (fields[:1] > 0))

        disparity = polish_across(greys, self.network.dense_flow(matching)) * (-width / size[1])
        near = disparity > geometry[1] + geometry[0] / MAX_DEPTH_M
        usable = F.interpolate(known.float(), size) > 0
        # If most seems far, the calibration is at fault: the check withholds depth, and the matches stay.
        usable = usable & (near | (2 * (near & usable).sum() < usable.sum()))
        disparity = _enlarge_keeping_edges(torch.where(usable, disparity, torch.nan), height, width)
        depth = geometry[0] / (disparity - geometry[1])
        confidence = torch.where(disparity.isnan(), 0, confidence)
        outputs = depth[0, 0], disparity[0, 0], confidence[0, 0], probe_of(level, eyes.field[:1], left.shape)
        return outputs if left_map is None else (*outputs, eyes.image)


def _enlarge_keeping_edges(disparity: Tensor, height: int, width: int) -> Tensor:
    """Bilinear on surfaces. At an edge it takes the nearest, for a blend would float between the two."""
    smooth = enlarge(disparity, (height, width))
    nearest = F.interpolate(disparity, (height, width), mode="nearest-exact")
    return torch.where((smooth - nearest).abs() < _EDGE_PX / 4, smooth, nearest)


class StereoDepth:
    """`StereoDepth(rig)(left, right).depth`, from raw images.

    Images with more pixels than a 5:4 one `working_px` wide are shrunk for the network. Metres are withheld
    when the eyes are swapped, or further apart vertically than `max_vertical_error`, a share of the width.
    """

    def __init__(
        self,
        rig: StereoCalibration,
        *,
        weights: str | Path | None = None,
        backbone: str | Path | None = None,
        device: str | torch.device = "auto",
        compile: bool = False,
        working_px: int = limits.WORKING_PX,
        max_vertical_error: float = limits.VERTICAL_ERROR,
        max_scale_doubt: float = limits.SCALE_DOUBT,
    ) -> None:
        self.device = choose_device(device)
        frame = StereoFrame(dense.inference_network(weights, working_px), working_px)
        self.runner = Runner(frame, self.device, compile=compile)
        self.checker = RigChecker(max_vertical_error, max_scale_doubt)
        self._mono = LazyMonoDepth(self.device, backbone)
        self._use(rig)

    @property
    def rig(self) -> StereoCalibration:
        return self._rig

    @rig.setter
    def rig(self, rig: StereoCalibration) -> None:
        if rig != self._rig:
            self._use(rig)

    def __call__(self, left: np.ndarray, right: np.ndarray) -> StereoDepthResult:
        check_image(left, self._rig.left)
        check_image(right, self._rig.right)
        (depth, disparity, confidence, probe, *rectified), _ = self.runner(
            left, right, *self._maps, self._geometry
        )
        image = rectified[0] if rectified else left
        check = self.checker(self._rig, (left, right), probe, lambda: self._mono(image))
        if not check.allows_metres:
            depth[:] = np.nan
        if not check.allows_disparity:
            disparity[:], confidence[:] = np.nan, 0
        return StereoDepthResult(depth, disparity, confidence, image, check)

    def _use(self, rig: StereoCalibration) -> None:
        if not isinstance(rig, StereoCalibration):
            raise UserError(f"stereo depth needs a StereoCalibration, not {type(rig).__name__}")
        self.checker.reset()
        self._rig, self._maps = rig, maps_on(self.device, rig)
        geometry = [rig.focal_px * rig.baseline_m, rig.disparity_at_infinity_px]
        self._geometry = torch.tensor(geometry, dtype=torch.float32, device=self.device)
