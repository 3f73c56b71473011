"""Relative depth from monocular video alone. CMMCAN, frozen, supplies the optical flow."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from surgical_perception.camera.calibration import Calibration
from surgical_perception.camera.image import check_image, to_grey
from surgical_perception.camera.lens import rectified_image
from surgical_perception.errors import UserError
from surgical_perception.evaluation.data_sets import scared_split, sequence_name
from surgical_perception.networks.af_sfm import AppearanceFlow, PoseNetwork
from surgical_perception.perception.homographies import scaling
from surgical_perception.runtime.device import training_precision
from surgical_perception.runtime.matcher_weights import load_matcher_network
from surgical_perception.sources import Camera, Frame, open_source
from surgical_perception.training.adapter import AdapterTask, RecordingRecipe, camera_numbers, note_cameras
from surgical_perception.training.depth_data import (
    ValidationFrames,
    frames_file,
    rendered_validation,
    scared_validation,
)
from surgical_perception.training.distributed import own_part
from surgical_perception.training.pairs import HEIGHT, WIDTH, look_up
from surgical_perception.training.run import Run
from surgical_perception.training.samples import Notes, Samples
from surgical_perception.training.view_losses import depth_smoothness, view_loss, warp_by_depth


@dataclass(frozen=True, kw_only=True)
class VideoRecipe(RecordingRecipe):
    videos: tuple[Path, ...] = ()
    scared: Path | None = None  # In place of the videos.
    splits: Path | None = None
    frame_gap: int = 1
    self_supervised: bool = False  # As it was asked for: SCARED without it is another task.


class VideoTask(AdapterTask):
    recipe: VideoRecipe

    def __init__(self, recipe: VideoRecipe, backbone: str | None, run: Run) -> None:
        super().__init__(recipe, backbone, run)
        device = run.device
        wanted: Mapping[Path, list[int] | None] = dict.fromkeys(recipe.videos)
        validation: dict[str, Iterable[Frame]] = {}
        if recipe.scared:
            wanted = scared_split(recipe.scared, recipe.splits, "train")
            validation = scared_validation(run, recipe.scared, recipe.splits)
        targets, truths = [], []
        for index, (path, listed) in enumerate(wanted.items()):
            source = open_source(path, **recipe.camera_options())
            if (camera := source.calibration) is None:
                cause = source.camera.problem or "give --calibration"
                raise UserError(f"{path} has no calibration, and warping views needs one; {cause}")
            numbers = camera_numbers(Camera(camera))
            note_cameras(self.cameras, numbers)
            made_from = path, recipe.camera_options(), numbers
            file = run.file(f"video_{index}", made_from, partial(self._small_views, source, path, camera))
            inner = range(recipe.frame_gap, file.contents.count - recipe.frame_gap)
            targets.append((file, inner if listed is None else [row for row in listed if row in inner]))
            if source.has_truth and not recipe.scared:
                with_truth = open_source(path, truth=True, **recipe.camera_options())
                truths.append(frames_file(run, f"truth_{index}", made_from, with_truth))
        self._pool = Samples(targets, device)
        self.samples = len(self._pool)
        if not self.samples:
            raise UserError(
                f"no video has the {2 * recipe.frame_gap + 1} frames that one sample needs; give a longer one"
            )

        if truth := run.all_of(*truths):
            validation["the videos' own truth"] = ValidationFrames(truth)
        names = "SCARED" if recipe.scared else ", ".join(path.name for path in wanted)
        fallback = {} if validation or recipe.validate else rendered_validation()
        self.set_up(
            f"{self.samples} frames of {names}, self-supervised",
            [*map(sequence_name, wanted)],
            validation or fallback,
        )
        self._helpers = nn.ModuleDict({"pose": PoseNetwork(), "appearance": AppearanceFlow()}).to(device)
        self._matcher = load_matcher_network()[0].eval().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def state(self) -> Mapping[str, Tensor]:
        return {**self.network.adapter(), **dict(self._helpers.named_parameters())}

    def loss(self, step: int) -> Tensor:
        dice = self.dice_for(step)
        chosen, gap = own_part(dice.index(self.samples)).tolist(), self.recipe.frame_gap
        target, K = self._pool.read(chosen)
        target = target / 255
        depth = self.predict(
            F.interpolate(target, self.config.input_px, mode="bilinear", antialias=True), (HEIGHT, WIDTH)
        )
        smoothness = depth_smoothness(depth, target)

        sources = torch.cat([self._pool.read(chosen, later)[0] for later in (-gap, gap)]) / 255
        target, depth, K = (torch.cat([x, x]) for x in (target, depth, K))
        flow, visible = self._flow(target, sources)
        registered = look_up(sources, flow)
        motion = self._helpers["pose"](torch.cat([flow, visible], dim=1))
        correction = self._helpers["appearance"](target, registered)
        return (
            view_loss(target, warp_by_depth(sources, depth, motion, K), registered, correction, visible)
            + smoothness
        )

    def _small_views(
        self, frames: Iterable[Frame], path: Path, camera: Calibration, _: Notes
    ) -> Iterator[tuple[Tensor, Tensor]]:
        K = torch.tensor(_small_intrinsics(camera), dtype=torch.float32)
        return ((_small_view(frame, camera)[None], K[None]) for frame in self.run.track(frames, path.name))

    @torch.no_grad()
    def _flow(self, target: Tensor, sources: Tensor) -> tuple[Tensor, Tensor]:
        with training_precision(self.device):
            a, b = self._matcher.encode(to_grey(torch.cat([target, sources]))).split()
            matching = self._matcher.match(a, b.descriptors)
            flow = self._matcher.dense_flow(matching.levels[-1])
        return flow, (F.interpolate(matching.levels[-1].logits[:, 1:], (HEIGHT, WIDTH)) > 0).float()


def _small_view(frame: Frame, camera: Calibration) -> Tensor:
    check_image(frame.image, camera)
    small = cv2.resize(rectified_image(frame.image, camera), (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA)
    return torch.from_numpy(small).permute(2, 0, 1)


def _small_intrinsics(camera: Calibration) -> np.ndarray:
    return scaling((camera.height, camera.width), (HEIGHT, WIDTH)) @ camera.P[:, :3]
