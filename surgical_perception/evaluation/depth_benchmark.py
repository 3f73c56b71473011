"""Monocular depth from host memory to host memory: our fast path against the paper's recipe."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from surgical_perception.evaluation.stock_dinov2 import StockDinov2
from surgical_perception.evaluation.timing import Rival, once_compiled
from surgical_perception.networks.dinov2 import SIZES, Dinov2
from surgical_perception.networks.surgical_dino import SurgicalDino, SurgicalDinoConfig
from surgical_perception.perception.mono_depth import MonoDepthFrame
from surgical_perception.runtime.runner import Runner


def mono_depth_rivals(
    images: Sequence[np.ndarray], size: str, device: torch.device, compile: bool
) -> dict[str, Rival]:
    """The peer comes first. Weights do not change the time, so they are random and need no download."""
    config = replace(SurgicalDinoConfig(), size=size)  # type: ignore[arg-type]
    stock = SurgicalDino(config, StockDinov2(SIZES[size], config.input_px)).eval().to(device)  # type: ignore[arg-type]

    def ours(compiled: bool) -> Rival:
        network = SurgicalDino(replace(config, normalise_taps=True), Dinov2(SIZES[size], config.input_px))
        runner = Runner(MonoDepthFrame(network), device, compile=compiled)
        return once_compiled(lambda count: runner(images[count % len(images)]), runner)

    def paper(network: Callable[[Tensor], Tensor], half: bool) -> Rival:
        """OpenCV's resize, LoRA unmerged, and the head on upsampled features."""

        @torch.no_grad()
        def estimate(count: int) -> np.ndarray:
            image = images[count % len(images)]
            small = torch.from_numpy(cv2.resize(image, (224, 224), interpolation=cv2.INTER_AREA))
            with torch.autocast(device.type, torch.float16, half):
                depth = network(small.to(device).permute(2, 0, 1)[None] / 255)
            return F.interpolate(depth.float(), image.shape[:2], mode="bilinear")[0, 0].cpu().numpy()

        return estimate

    rivals = {"paper's recipe": paper(stock.forward_as_published, False), "ours": ours(False)}
    if compile:
        compiled = torch.compile(stock.forward_as_published, mode="reduce-overhead")
        rivals["paper's recipe, fp16, torch.compile"] = paper(compiled, True)
        rivals["ours, compiled"] = ours(True)
    return rivals
