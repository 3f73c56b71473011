"""Scores of an instrument mask: Dice, and the share that is marked of frames with tissue alone."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor

from surgical_perception.camera.image import shrink
from surgical_perception.camera.resample import enlarge
from surgical_perception.networks.instrument_head import InstrumentHead
from surgical_perception.networks.surgical_dino import SurgicalDino
from surgical_perception.perception.instrument_mask import full_size_mask
from surgical_perception.runtime.device import in_low_precision

_PICTURES, _PICTURE_SIZE = 4, (320, 200)


class InstrumentFinder:
    """The mask alone, of RGB images of any size, at the precision that the nodes use."""

    def __init__(self, network: SurgicalDino, head: InstrumentHead, device: torch.device) -> None:
        self._network, self._head, self._device = network.to(device), head.to(device), device

    def __call__(self, image: np.ndarray) -> np.ndarray:
        logits = self._logits(self._shrunk(image))
        return full_size_mask(logits, image.shape).cpu().numpy()

    def chances(self, image: np.ndarray) -> np.ndarray:
        """Each pixel's chance of an instrument, from 0 to 255: the mean over the image's four mirrorings."""
        small, mirrorings = self._shrunk(image), ((), (2,), (3,), (2, 3))
        views = self._logits(torch.cat([small.flip(axes) for axes in mirrorings])).split(1)
        logits = torch.stack([x.flip(axes) for x, axes in zip(views, mirrorings, strict=True)]).mean(0)
        return (enlarge(logits, image.shape)[0, 0].sigmoid() * 255).round().byte().cpu().numpy()

    def _shrunk(self, image: np.ndarray) -> Tensor:
        side = self._network.input_px
        return shrink(torch.from_numpy(image).to(self._device), side, side)

    def _logits(self, images: Tensor) -> Tensor:
        return in_low_precision(lambda x: (self._head(self._network.encode(x), x),), self._device)(images)[0]


@dataclass(frozen=True, eq=False)
class MaskScore:
    counts: np.ndarray  # For each frame, the shares of its pixels that are marked, true, and both.
    picture: np.ndarray

    @classmethod
    def joined(cls, scores: list["MaskScore"]) -> "MaskScore":
        return cls(np.vstack([x.counts for x in scores]), np.vstack([x.picture for x in scores]))

    @property
    def frames(self) -> int:
        return len(self.counts)

    @property
    def dice(self) -> float:
        """Over all pixels together. Where nothing is marked and nothing is there, it is 1."""
        marked, true, both = self.counts.sum(0)
        return float(2 * both / (marked + true)) if marked + true else 1.0

    @property
    def mean_frame_dice(self) -> float:
        """Over the frames that show an instrument, so that a small one counts as much as a large one."""
        marked, true, both = self.counts[self.counts[:, 1] > 0].T
        return float(np.mean(2 * both / (marked + true))) if len(true) else self.dice

    @property
    def marked_percent(self) -> float:
        return 100 * float(self.counts[:, 0].mean())


def score_masks(
    estimate: Callable[[np.ndarray], np.ndarray], examples: Iterable[tuple[np.ndarray, np.ndarray]]
) -> MaskScore:
    """`examples` are images with their true masks. The picture shows the worst of them."""
    counts = []
    worst: list[tuple[float, np.ndarray]] = []
    for image, levels in examples:
        marked, truth = estimate(image), levels > 0
        counts.append([marked.mean(), truth.mean(), (marked & truth).mean()])
        worst.append(((marked != truth).mean(), _draw_errors(image, marked, truth)))
        worst = sorted(worst, key=lambda entry: -entry[0])[:_PICTURES]
    pictures = [picture for _, picture in worst]
    pictures += [np.zeros_like(pictures[0])] * (_PICTURES - len(pictures))
    return MaskScore(np.array(counts), np.hstack(pictures))


def without_instruments(images: Iterable[np.ndarray]) -> Iterable[tuple[np.ndarray, np.ndarray]]:
    return ((image, np.zeros(image.shape[:2], np.uint8)) for image in images)


def _draw_errors(image: np.ndarray, marked: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Green is right, yellow is wrongly marked and blue is missed."""
    palette = np.array([(0, 0, 0), (255, 255, 0), (0, 80, 255), (0, 255, 0)], np.uint8)
    kind = cv2.resize(marked + truth * np.uint8(2), _PICTURE_SIZE, interpolation=cv2.INTER_NEAREST)
    small = cv2.resize(image, _PICTURE_SIZE)
    return np.where(kind[..., None] > 0, cv2.addWeighted(small, 0.6, palette[kind], 0.4, 0), small)
