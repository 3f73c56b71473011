"""Stills that have both a depth and a mask, for a `StillPool`: one of the two may be a model's."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from surgical_perception.evaluation.instruments import InstrumentFinder
from surgical_perception.networks.surgical_dino import SurgicalDino
from surgical_perception.runtime.device import training_precision
from surgical_perception.sources import open_source
from surgical_perception.sources.render.scenes import View
from surgical_perception.training.depth_data import known_part
from surgical_perception.training.instrument_data import STORED_PX, Example, still_planes
from surgical_perception.training.instrument_depth import with_shafts
from surgical_perception.training.stereo_labels import stereo_labelled

Stills = Iterator[tuple[str, Sequence[Tensor]]]  # Batches, each with its operation.
_CLOSER_LOOK_PX = 336


def taught_stills(examples: Iterable[Example], teacher: SurgicalDino, device: torch.device) -> Stills:
    """The teacher gives the tissue's depth, and the masks put the instruments in front of it."""
    for operation, image, chance in examples:
        planes = still_planes(image, chance)
        log_depth = _mean_of_two_looks(teacher, planes[:, :3].to(device) / 255)
        is_instrument, field = (planes[0, 3:] > 127).numpy()
        shaped = with_shafts(log_depth[0, 0].cpu().numpy(), is_instrument, field)
        yield operation, [planes, torch.from_numpy(shaped)[None, None].half()]


def stereo_stills(
    paths: Sequence[Path], finder: InstrumentFinder, backbone: str | None, device: torch.device
) -> Stills:
    """Stereo gives the depth, and the finder the masks."""
    for path in paths:
        for _, whole, sure in stereo_labelled(open_source(path, stereo=True), path, backbone, device):
            image, depth = known_part(whole, sure)
            log_depth = torch.from_numpy(np.log(depth))[None, None]
            planes = still_planes(image, finder.chances(np.ascontiguousarray(image)))
            yield str(path), [planes, F.interpolate(log_depth, STORED_PX, mode="nearest-exact").half()]


def scene_stills(views: Iterable[View]) -> Stills:
    for image, depth, is_steel in ((x.image, x.depth, x.is_steel.float()) for x in views):
        planes = torch.cat([image, is_steel, torch.ones_like(depth), depth.log()], dim=1)
        planes = F.interpolate(planes, STORED_PX, mode="bilinear")
        yield "rendered", [(planes[:, :5] * 255).round().byte(), planes[:, 5:].half()]


@torch.no_grad()
def _mean_of_two_looks(teacher: SurgicalDino, images: Tensor) -> Tensor:
    """Log depth, from the teacher's own size and from a larger mirror image. Their errors differ."""
    looks = []
    for side_px, mirroring in ((_CLOSER_LOOK_PX, (3,)), (teacher.config.input_px, ())):
        teacher.encoder.resize(side_px)
        with training_precision(images.device):
            depth = teacher(F.interpolate(images.flip(mirroring), side_px, mode="bilinear", antialias=True))
        looks.append(F.interpolate(depth.flip(mirroring).log(), STORED_PX, mode="bilinear"))
    return torch.stack(looks).mean(0)
