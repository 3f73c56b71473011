"""Frames from a bag: raw or compressed, one eye or two."""

import logging
import statistics
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from surgical_perception.camera.pairing import MAX_WAITING, Pairing
from surgical_perception.errors import UserError
from surgical_perception.messages import topic_names
from surgical_perception.messages.fields import pose_from_message
from surgical_perception.sources.bag_file import BagFile, Record
from surgical_perception.sources.frame import Camera, Frame, Recording
from surgical_perception.sources.image_decoding import (
    BrokenFrame,
    depth_from_message,
    rgb_from_message,
    stamp_ns_of,
)
from surgical_perception.sources.stated_camera import StatedCamera
from surgical_perception.sources.truth import raw_depth, raw_pose

_log = logging.getLogger(__name__)
_RATE_FRAMES = 9


class _Shot(NamedTuple):
    images: tuple[Record, ...]  # left first
    camera: Camera


class BagSource(Recording):
    def __init__(self, path: Path, choice: str = "") -> None:
        self._bag = bag = BagFile(path)
        self._eyes = topic_names.find_camera(path, bag.types, choice)
        stated = {topic for topic, kind in bag.types.items() if kind == topic_names.CAMERA_INFO}
        places = map(topic_names.info_topics, self._eyes)
        self._infos = [next((topic for topic in topics if topic in stated), topics[0]) for topics in places]
        self._is_rectified = topic_names.is_rectified(self._eyes[0])
        camera = topic_names.folder_of(self._eyes[0]).removesuffix("/left")
        self._depth, self._pose = f"{camera}/{topic_names.TRUE_DEPTH}", f"{camera}/{topic_names.TRUE_POSE}"
        wanted = dict.fromkeys(self._infos, topic_names.CAMERA_INFO)
        wanted |= {self._depth: topic_names.IMAGE, self._pose: topic_names.POSE}
        self._extras = {topic for topic, kind in wanted.items() if bag.types.get(topic) == kind}
        self.has_truth = self._depth in self._extras
        self.frame_count = min(bag.counts[eye] for eye in self._eyes)
        times_ns = [record.time_ns for record in islice(bag.records(self._eyes[:1]), _RATE_FRAMES)]
        gaps_ns = [later - earlier for earlier, later in pairwise(times_ns) if later > earlier]
        self.rate_hz = 1e9 / statistics.median(gaps_ns) if gaps_ns else 25.0

    def close(self) -> None:
        self._bag.close()

    def __iter__(self) -> Iterator[Frame]:
        truth: dict[tuple[str, int], Any] = {}
        first_ns = None
        for index, (shot, images) in enumerate(self._decoded_shots(truth)):
            left = shot.images[0]
            first_ns = left.time_ns if first_ns is None else first_ns
            frame = Frame(
                images[0],
                (left.time_ns - first_ns) / 1e9,
                f"{index:06d}",
                images[1] if len(images) == 2 else None,
                camera=shot.camera,
                is_rectified=self._is_rectified,
            )
            stamp_ns = stamp_ns_of(left.message.header)
            depth, pose = (truth.pop((topic, stamp_ns), None) for topic in (self._depth, self._pose))
            yield self._with_truth(frame, depth, pose) if depth or pose else frame

    def _decoded_shots(self, truth: dict[tuple[str, int], Any]) -> Iterator[tuple[_Shot, list[np.ndarray]]]:
        count, cause = 0, "no two eyes' stamps are within half a frame period; choose one eye, as BAG:/TOPIC"
        for shot in self._shots(truth):
            try:
                # Copies where they are views of the bag's bytes, which cannot be written.
                images = [
                    np.require(rgb_from_message(eye.message), requirements=["C", "W"]) for eye in shot.images
                ]
            except BrokenFrame as error:
                cause = str(error)
                continue
            count += 1
            yield shot, images
        total = max(self._bag.counts[eye] for eye in self._eyes)
        where = f"{' and '.join(self._eyes)} in the bag {self._bag.path}"
        if not count:
            raise UserError(f"no frame on {where} can be used: {cause}")
        if count < total:
            _log.warning(
                f"left out {total - count} of {total} frames on {where}: broken, or without a partner"
            )

    def _shots(self, truth: dict[tuple[str, int], Any]) -> Iterator[_Shot]:
        """Each is held back until the next, so that truth recorded after its images is in `truth` too."""
        pairing: Pairing[Record] = Pairing()
        stated, held = StatedCamera(self._infos), None
        for topic in self._extras.intersection(self._infos):  # Drivers may send it only after some images.
            for first in islice(self._bag.records([topic]), 1):
                stated.update(topic, first.message)
        for record in self._bag.records({*self._eyes, *self._extras}):
            if record.topic in self._infos:
                stated.update(record.topic, record.message)
            elif record.topic not in self._eyes:
                truth[record.topic, stamp_ns_of(record.message.header)] = record.message
                if len(truth) > 2 * MAX_WAITING:
                    del truth[next(iter(truth))]
            elif images := self._completed_by(record, pairing):
                if held:
                    yield held
                held = _Shot(images, stated.camera)
        if held:
            yield held
        if pairing.goes_by_arrival:
            _log.warning(f"the stamps in {self._bag.path} do not advance, so eyes were paired by arrival")

    def _completed_by(self, image: Record, pairing: Pairing[Record]) -> tuple[Record, ...] | None:
        """Each eye's image, unless this one still waits for its partner."""
        if len(self._eyes) == 1:
            return (image,)
        stamp_ns = stamp_ns_of(image.message.header)
        return pairing.add(self._eyes.index(image.topic), stamp_ns, image.time_ns, image)[0]

    def _with_truth(self, frame: Frame, depth: Any, pose: Any) -> Frame:
        """A bag's truth is the rectified camera's, and a frame's is that of its own image."""
        camera = None if self._is_rectified else frame.calibration
        depth_m = None
        if depth and self.reads_truth:
            try:
                depth_m = depth_from_message(depth)
                if depth_m.shape != frame.image.shape[:2]:
                    raise UserError("it is not of the images' size")
            except UserError as error:
                raise UserError(f"cannot use {self._depth} in the bag {self._bag.path}: {error}") from error
            depth_m = raw_depth(depth_m.copy(), camera) if camera else depth_m.copy()
        if pose:
            pose = raw_pose(pose_from_message(pose), camera) if camera else pose_from_message(pose)
        return replace(frame, depth_m=depth_m, pose=pose)
