"""Keeps an adapter's depth while its LoRA learns another task as well."""

from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from surgical_perception.networks.surgical_dino import SurgicalDino
from surgical_perception.runtime.backbone import hub_name
from surgical_perception.runtime.device import training_precision
from surgical_perception.runtime.weights import load_depth_network, save_depth_weights
from surgical_perception.sources.render.dice import Dice
from surgical_perception.training.depth_augment import augment
from surgical_perception.training.depth_data import Samples
from surgical_perception.training.depth_losses import gradient_loss, pixel_loss
from surgical_perception.training.distributed import own_part


class DepthKeeper:
    """The adapter in `weights` teaches depth, on the other task's images and on rendered `scenes`."""

    def __init__(
        self, weights: Path | None, backbone: str | None, scenes: Samples | None, device: torch.device
    ) -> None:
        teacher, self._info = load_depth_network(weights, backbone)
        teacher.encoder.merge_lora()
        self._teacher, self._scenes, self._device = teacher.requires_grad_(False).to(device), scenes, device

    def with_scenes(self, dice: Dice, images: Tensor) -> Tensor:
        """Rendered scenes after the images, for the shapes that those lack, such as a lumen."""
        if self._scenes is None:
            return images
        scenes, _ = augment(dice, *self._scenes.draw(dice), images.shape[2])
        return torch.cat([images, own_part(scenes)])

    def loss(self, images: Tensor, depth: Tensor) -> Tensor:
        images = F.interpolate(images, self._teacher.config.input_px, mode="area")
        with torch.no_grad(), training_precision(self._device):
            plain, mirrored = self._teacher(torch.cat([images, images.flip(3)])).chunk(2)
        # The mean of the two views is a little better than the teacher itself.
        target = (plain * mirrored.flip(3)).sqrt()
        depth = F.interpolate(depth, target.shape[2:], mode="area")
        return pixel_loss(depth, target) + gradient_loss(depth, target)

    def save(self, path: Path, network: SurgicalDino, training_data: str) -> None:
        info = replace(
            self._info,
            backbone=hub_name(network.config.size),
            network=network.config,
            training_data=f"{training_data}; depth from an adapter trained on {self._info.training_data}",
            error=None,
        )
        save_depth_weights(path, info, network.adapter())
