"""Frames from a rosbag2 bag: MCAP or sqlite3, raw or compressed, one eye or two."""

import logging
import statistics
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from surgical_perception.camera.calibration import Calibration
from surgical_perception.camera.pairing import MAX_WAITING, Pairing
from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.errors import UserError
from surgical_perception.sources import bag_topics
from surgical_perception.sources.bag_file import BagFile, Record
from surgical_perception.sources.frame import Frame, Source
from surgical_perception.sources.image_decoding import (
    BrokenFrame,
    depth_from_message,
    rgb_from_message,
    stamp_ns_of,
)
from surgical_perception.sources.message_fields import calibration_from_message, pose_from_message
from surgical_perception.sources.truth import raw_depth, raw_pose

_log = logging.getLogger(__name__)
_RATE_FRAMES = 9
_rig_of = lru_cache(maxsize=1)(StereoCalibration)


class _Shot(NamedTuple):
    images: tuple[Record, ...]  # left first
    infos: dict[str, Any]  # the latest CameraInfo of each topic


class _Optics(NamedTuple):
    calibration: Calibration | None
    rig: StereoCalibration | None
    problem: str | None


class BagSource(Source):
    """Broken frames and those with no partner are left out, so `frame_count` is an upper limit."""

    def __init__(self, path: Path, choice: str = "") -> None:
        self._bag = bag = BagFile(path)
        self._eyes = bag_topics.find_camera(path, bag.types, choice)
        self._infos = [f"{bag_topics.folder_of(eye)}/camera_info" for eye in self._eyes]
        camera = bag_topics.folder_of(self._eyes[0]).removesuffix("/left")
        self._depth, self._pose = f"{camera}/{bag_topics.TRUE_DEPTH}", f"{camera}/{bag_topics.TRUE_POSE}"
        wanted = dict.fromkeys(self._infos, bag_topics.CAMERA_INFO)
        wanted |= {self._depth: bag_topics.IMAGE, self._pose: bag_topics.POSE}
        self._extras = {topic for topic, kind in wanted.items() if bag.types.get(topic) == kind}
        self.is_stereo, self.has_truth = len(self._eyes) == 2, self._depth in self._extras
        self.frame_count = min(bag.counts[eye] for eye in self._eyes)
        times_ns = [record.time_ns for record in islice(bag.records(self._eyes[:1]), _RATE_FRAMES)]
        gaps_ns = [later - earlier for earlier, later in pairwise(times_ns) if later > earlier]
        self.rate_hz = 1e9 / statistics.median(gaps_ns) if gaps_ns else 25.0
        # Drivers may send it only after their first images.
        firsts = (islice(bag.records([topic]), 1) for topic in self._extras.intersection(self._infos))
        self._first_infos = {record.topic: record.message for first in firsts for record in first}
        shot, images = next(self._decoded_shots({}))
        self.calibration, self.rig, self.calibration_problem = self._optics(shot, images)

    def close(self) -> None:
        self._bag.close()

    def __iter__(self) -> Iterator[Frame]:
        truth: dict[tuple[str, int], Any] = {}
        first_ns = None
        for index, (shot, images) in enumerate(self._decoded_shots(truth)):
            left = shot.images[0]
            first_ns = left.time_ns if first_ns is None else first_ns
            calibration, rig, problem = self._optics(shot, images)
            if (self.calibration and not calibration) or (self.rig and not rig):
                raise UserError(f"from frame {index} on, {problem}; cut the bag there, with ros2 bag convert")
            right = images[1] if self.is_stereo else None
            frame = Frame(images[0], (left.time_ns - first_ns) / 1e9, f"{index:06d}", right)
            stamp_ns = stamp_ns_of(left.message.header)
            depth, pose = (truth.pop((topic, stamp_ns), None) for topic in (self._depth, self._pose))
            yield self._with_truth(replace(frame, rig=rig, calibration=calibration), depth, pose)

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
        infos, held = self._first_infos, None
        for record in self._bag.records({*self._eyes, *self._extras}):
            stamp_ns = stamp_ns_of(record.message.header)
            if record.topic in self._infos:
                infos = {**infos, record.topic: record.message}
            elif record.topic not in self._eyes:
                truth[record.topic, stamp_ns] = record.message
                if len(truth) > 2 * MAX_WAITING:
                    del truth[next(iter(truth))]
            elif images := (
                pairing.add(self._eyes.index(record.topic), stamp_ns, record)[0]
                if self.is_stereo
                else (record,)
            ):
                if held:
                    yield held
                held = _Shot(images, infos)
        if held:
            yield held

    def _optics(self, shot: _Shot, images: list[np.ndarray]) -> _Optics:
        eyes: list[Calibration] = []
        try:
            for eye, topic, image in zip(self._eyes, self._infos, images, strict=True):
                if topic not in shot.infos:
                    raise UserError(f"there is no {topic}")
                camera = calibration_from_message(shot.infos[topic])
                if (camera.height, camera.width) != image.shape[:2]:
                    raise UserError(f"{topic} is for {camera.width}x{camera.height}, not the images' size")
                eyes.append(camera.rectified() if bag_topics.is_rectified(eye) else camera)
            return _Optics(eyes[0], _rig_of(*eyes) if self.is_stereo else None, None)
        except UserError as error:
            problem = f"the bag {self._bag.path} has no usable calibration: {error}"
            return _Optics(eyes[0] if eyes else None, None, problem)

    def _with_truth(self, frame: Frame, depth: Any, pose: Any) -> Frame:
        """A bag's truth is the rectified camera's, and a frame's is that of its own image."""
        camera, depth_m = frame.calibration, None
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
