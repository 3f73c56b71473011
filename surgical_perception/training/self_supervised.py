"""Relative depth from monocular video alone. CMMCAN, frozen, supplies the optical flow."""

from collections.abc import Mapping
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
from surgical_perception.runtime.device import training_precision
from surgical_perception.runtime.matcher_weights import load_matcher_network
from surgical_perception.sources import Camera, Frame, open_source
from surgical_perception.training.adapter import AdapterTask, DepthRecipe
from surgical_perception.training.depth_data import Samples, rendered_validation, scared_validation, thinned
from surgical_perception.training.distributed import own_part
from surgical_perception.training.loop import Track
from surgical_perception.training.pairs import HEIGHT, WIDTH, look_up
from surgical_perception.training.view_losses import depth_smoothness, view_loss, warp_by_depth


class VideoTask(AdapterTask):
    def __init__(self, recipe: DepthRecipe, backbone: str | None, device: torch.device, track: Track) -> None:
        super().__init__(recipe, backbone, device)
        wanted: Mapping[Path, list[int] | None] = dict.fromkeys(recipe.videos)
        validation: dict[str, list[Frame]] = {}
        if recipe.scared:
            wanted = scared_split(recipe.scared, recipe.splits, "train")
            validation = scared_validation(recipe.scared, recipe.splits, track)
        images: list[Tensor] = []
        targets, cameras = [], []
        truth: list[Samples] = []
        for path, listed in wanted.items():
            start = len(images)
            source = open_source(path, truth=not recipe.scared, **recipe.camera_options())
            if (camera := source.calibration) is None:
                cause = source.camera.problem or "give --calibration"
                raise UserError(f"{path} has no calibration, and warping views needs one; {cause}")
            self.note_camera(Camera(camera))
            for frame in track(source, path.name):
                images.append(_small_view(frame, camera))
                if frame.depth_m is not None:
                    truth.append(Samples.of_photo(frame.image, frame.depth_m, torch.device("cpu")))
            inner = range(recipe.frame_gap, len(images) - start - recipe.frame_gap)
            chosen = [start + index for index in (inner if listed is None else listed) if index in inner]
            targets += chosen
            cameras += [_small_intrinsics(camera)] * len(chosen)
        if not targets:
            raise UserError(
                f"no video has the {2 * recipe.frame_gap + 1} frames that one sample needs; give a longer one"
            )
        self._images, self._targets = torch.stack(images).to(device), torch.tensor(targets, device=device)
        self._cameras = torch.tensor(np.array(cameras), dtype=torch.float32, device=device)
        self.samples = len(targets)

        if truth:
            validation["the videos' own truth"] = [sample.as_frame() for sample in thinned(truth)]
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
        chosen, gap = own_part(dice.index(self.samples)), self.recipe.frame_gap
        index, K = self._targets[chosen], self._cameras[chosen]
        target = self._images[index] / 255
        depth = self.predict(
            F.interpolate(target, self.config.input_px, mode="bilinear", antialias=True), (HEIGHT, WIDTH)
        )
        smoothness = depth_smoothness(depth, target)

        sources = self._images[torch.cat([index - gap, index + gap])] / 255
        target, depth, K = (torch.cat([x, x]) for x in (target, depth, K))
        flow, visible = self._flow(target, sources)
        registered = look_up(sources, flow)
        motion = self._helpers["pose"](torch.cat([flow, visible], dim=1))
        correction = self._helpers["appearance"](target, registered)
        return (
            view_loss(target, warp_by_depth(sources, depth, motion, K), registered, correction, visible)
            + smoothness
        )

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
    x, y = WIDTH / camera.width, HEIGHT / camera.height
    return np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]]) @ camera.P[:, :3]
