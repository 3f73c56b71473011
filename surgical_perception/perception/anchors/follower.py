"""Keeps anchors on their tissue: the tracks carry them on, and each frame one keyframe corrects them."""

import logging
from collections import deque
from collections.abc import Iterable
from typing import Any

import cv2
import numpy as np

from surgical_perception.camera.calibration import Calibration
from surgical_perception.camera.limits import ANCHOR_HISTORY, FINE_PX, MAX_ANCHORS
from surgical_perception.camera.working_size import working_size
from surgical_perception.errors import UserError
from surgical_perception.perception.anchors.keyframe import Found, Keyframe
from surgical_perception.perception.anchors.local_fit import fit_affine, fit_locally
from surgical_perception.perception.anchors.result import Anchors, depth_at, lifted
from surgical_perception.perception.sight import Sight, cover_at
from surgical_perception.perception.track_table import Tracks
from surgical_perception.runtime.runner import Runner

_MAX_KEYFRAMES = 12
_MIN_TRACKS = 12
_TRUSTED_FRAMES = 2  # An anchor stays visible for so many frames after it was seen.
_KEYFRAME_GAP = 8  # frames, at least
_FADING_CHANCE, _FADING_SHARE = 0.97, 0.25
_ADOPTED_CHANCE = 0.5
_NEVER = 10**6
_STEP_DOUBT_PX, _LOST_PX = 0.05, 1000  # what a frame adds at least, and the doubt without tracks


class AnchorFollower:
    """Inside, points are in the pixels of one size, which the first frame sets."""

    def __init__(self, matcher: Runner) -> None:
        self.matcher = matcher
        self._ids = np.zeros(MAX_ANCHORS, np.uint32)  # by slot, as the next ones; 0 if it is free
        self._outlines = np.zeros(MAX_ANCHORS, np.uint32)
        self._points = np.zeros((MAX_ANCHORS, 2), np.float32)
        self._chances = np.zeros(MAX_ANCHORS, np.float32)
        self._unseen = np.zeros(MAX_ANCHORS, int)  # frames since a keyframe found it
        self._doubts_px = np.zeros(MAX_ANCHORS)  # how far off it may be
        self._relief = np.ones(MAX_ANCHORS)  # its depth over that of the tracks around it
        self._keyframes: list[Keyframe] = []  # the oldest first
        self._history: deque[Sight] = deque(maxlen=ANCHOR_HISTORY)
        self._number = self._last_id = self._last_outline = 0
        self._scale = np.ones(2)  # of the image's pixels to ours

    def __len__(self) -> int:
        return int(np.count_nonzero(self._ids))

    def add(self, points: Any, outline: bool, frames_ago: int) -> np.ndarray:
        pixels = self._checked(points, outline, frames_ago)
        sight, number = self._history[-1 - frames_ago], self._number - frames_ago
        points = self._inward(pixels)
        cover = cover_at(sight.cover, points, sight.grey.shape)
        if len(barred := pixels[cover == 0]):
            raise UserError(
                f"the point {barred[0, 0]:g},{barred[0, 1]:g} is on the border; choose one in the picture"
            )
        if len(covered := pixels[cover < 0]):
            logging.getLogger(__name__).warning(
                f"{len(covered)} of the points, such as {covered[0, 0]:g},{covered[0, 1]:g}, are on an "
                "instrument; they are pinned to the tissue behind it, and hidden until that shows"
            )
        slots = np.flatnonzero(self._ids == 0)[: len(points)]
        self._ids[slots] = self._last_id + 1 + np.arange(len(slots))
        self._last_id, self._last_outline = self._last_id + len(slots), self._last_outline + outline
        self._outlines[slots], self._points[slots] = self._last_outline * outline, points
        self._unseen[slots] = np.where((cover > 0) & (frames_ago == 0), 0, _NEVER)
        self._doubts_px[slots] = _LOST_PX if frames_ago else 0
        self._chances[slots], self._relief[slots] = 1, 1
        keyframe = next((x for x in self._keyframes if x.number == number), None)
        keyframe = keyframe or self._new_keyframe(sight, number)
        keyframe.points[slots], keyframe.doubts_px[slots], keyframe.shows[slots] = points, 0, cover > 0
        self._forget_a_keyframe()
        return self._ids[slots]

    def remove(self, ids: Iterable[int] | None) -> None:
        gone = self._ids > 0 if ids is None else np.isin(self._ids, np.asarray(ids))
        self._ids[gone] = 0
        for keyframe in self._keyframes:
            keyframe.points[gone], keyframe.shows[gone] = np.nan, False
        self._keyframes = [keyframe for keyframe in self._keyframes if np.isfinite(keyframe.points).any()]

    def update(
        self, tracks: Tracks, cover: np.ndarray, surface: tuple[Calibration, np.ndarray] | None
    ) -> Anchors:
        image = tracks.image
        size = self._history[-1].grey.shape if self._history else working_size(image.shape, FINE_PX)
        grey = cv2.resize(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), size[::-1])
        self._history.append(now := Sight(grey, cover.astype(np.int8)))
        self._number, self._scale = self._number + 1, np.divide(size[::-1], image.shape[1::-1])
        slots = np.flatnonzero(self._ids)
        slots = slots[np.argsort(self._ids[slots])]
        if len(slots):
            self._carry(tracks, slots, now)
            self._correct(now, slots)
        self._unseen[slots[~now.is_clear(self._points[slots])]] = _NEVER
        self._keep_if_new(now, slots)

        visible = self._unseen[slots] <= _TRUSTED_FRAMES
        pixels = ((self._points[slots] + 0.5) / self._scale - 0.5).astype(np.float32)
        xyz = np.full((len(slots), 3), np.nan, np.float32)
        if surface and len(slots):
            z = np.where(visible, depth_at(surface[1], pixels), np.nan)
            xyz = lifted(surface[0], pixels, self._with_hidden_depths(z, tracks, slots))
        scores = self._chances[slots] * visible
        return Anchors(self._ids[slots], pixels, visible, scores, xyz, self._outlines[slots], surface)

    def _carry(self, tracks: Tracks, slots: np.ndarray, now: Sight) -> None:
        old = (tracks.ages > 0) & now.is_clear(self._inward(tracks.points))
        self._unseen[slots] += 1
        if np.count_nonzero(old) < _MIN_TRACKS:
            self._unseen[slots], self._doubts_px[slots] = _NEVER, _LOST_PX
            return
        before, after = self._inward(tracks.points_prev[old]), self._inward(tracks.points[old])
        self._points[slots], doubts_px = fit_locally(before, after, self._points[slots])
        self._doubts_px[slots] += doubts_px + _STEP_DOUBT_PX
        step = fit_affine(before, after)
        for keyframe in self._keyframes:
            keyframe.to_now = step @ keyframe.to_now

    def _correct(self, now: Sight, slots: np.ndarray) -> None:
        """The newest keyframe looks most alike, and the older ones hold the least drift. They take turns."""
        *older, keyframe = self._keyframes
        turn = self._number - self._keyframes[0].number
        if older and turn % 2:
            is_firsts_turn = turn % 4 == 1 and not older[0].misses
            keyframe = older[0] if is_firsts_turn else min(older, key=lambda x: x.tried_at)
        keyframe.tried_at = self._number
        slots = slots[np.isfinite(keyframe.points[slots, 0])]
        if found := keyframe.find(self.matcher, now, slots):
            self._take(found, keyframe, slots)
            self._adopt(now, slots)

    def _adopt(self, now: Sight, slots: np.ndarray) -> None:
        """An anchor that was set behind an instrument is where the tissue around puts it, once that shows."""
        unknown = slots[~np.any([keyframe.shows[slots] for keyframe in self._keyframes], axis=0)]
        unknown = unknown[now.is_clear(self._points[unknown])]
        self._unseen[unknown], self._chances[unknown] = 0, _ADOPTED_CHANCE

    def _take(self, found: Found, keyframe: Keyframe, slots: np.ndarray) -> None:
        """Of the carried place and the keyframe's, the one in less doubt counts for more."""
        carried_px, error = self._doubts_px[slots], found.points - self._points[slots]
        found_px = keyframe.doubts_px[slots] + found.doubts_px
        # Where the keyframe's own drift comes to light, it is taken out.
        mended_px = carried_px + found.doubts_px
        drifted = mended_px < keyframe.doubts_px[slots]
        keyframe.points[slots[drifted]] -= error[drifted] @ np.linalg.inv(keyframe.to_now[:2, :2]).T
        keyframe.doubts_px[slots[drifted]] = mended_px[drifted]

        share = ~drifted / (1 + (found_px / carried_px) ** 4)
        self._points[slots] += share[:, None] * error
        self._doubts_px[slots] += share * (found_px - carried_px)
        seen = found.chances > 0
        self._unseen[slots[seen]] = 0
        self._chances[slots[seen]] = found.chances[seen]

    def _keep_if_new(self, now: Sight, slots: np.ndarray) -> None:
        """A keyframe is made when the newest one lacks a visible anchor, or is losing sight of them."""
        if not self._keyframes or self._number - (newest := self._keyframes[-1]).number < _KEYFRAME_GAP:
            return
        visible = slots[self._unseen[slots] <= _TRUSTED_FRAMES]
        fading = (self._chances[visible] < _FADING_CHANCE) | (self._unseen[visible] > 1)
        if np.count_nonzero(fading) > _FADING_SHARE * len(visible) or not newest.shows[visible].all():
            self._new_keyframe(now, self._number)
            self._forget_a_keyframe()

    def _new_keyframe(self, sight: Sight, number: int) -> Keyframe:
        keyframe = Keyframe(sight, number)
        if number == self._number:
            used = self._ids > 0
            keyframe.points[used], keyframe.doubts_px[used] = self._points[used], self._doubts_px[used]
            keyframe.shows = used & (self._unseen <= _TRUSTED_FRAMES)
        self._keyframes = sorted([*self._keyframes, keyframe], key=lambda x: x.number)
        return keyframe

    def _forget_a_keyframe(self) -> None:
        """The one that the fewest anchors depend on, and of those the nearest in time to its neighbours."""
        if len(self._keyframes) > _MAX_KEYFRAMES:
            shows = np.array([keyframe.shows for keyframe in self._keyframes])
            numbers = np.array([keyframe.number for keyframe in self._keyframes])
            alone, first = shows & (shows.sum(0) == 1), shows & (shows.cumsum(0) == 1)
            order = np.lexsort((numbers[2:] - numbers[:-2], first.sum(1)[1:-1], alone.sum(1)[1:-1]))
            del self._keyframes[1 + order[0]]

    def _with_hidden_depths(self, z: np.ndarray, tracks: Tracks, slots: np.ndarray) -> np.ndarray:
        """A hidden anchor lies as far off the tracks around it as it last did."""
        known = np.isfinite(tracks.xyz[:, 2])
        is_lost = all(keyframe.misses for keyframe in self._keyframes)
        if is_lost or np.count_nonzero(known) < _MIN_TRACKS:
            return z
        places = self._inward(tracks.points[known])
        nearness = fit_locally(places, 1 / tracks.xyz[known, 2:], self._points[slots]).values
        around = 1 / np.where(nearness[:, 0] > 0, nearness[:, 0], np.nan)
        self._relief[slots] = np.where(np.isfinite(z * around), z / around, self._relief[slots])
        return np.where(np.isfinite(z), z, self._relief[slots] * around)

    def _inward(self, pixels: np.ndarray) -> np.ndarray:
        return ((pixels + 0.5) * self._scale - 0.5).astype(np.float32)

    def _checked(self, points: Any, outline: bool, frames_ago: int) -> np.ndarray:
        try:
            pixels = np.array(points, float, ndmin=2)
        except (TypeError, ValueError) as error:
            raise UserError(f"anchors must be numbers, as [[x, y], ...]: {error}") from error
        if pixels.ndim != 2 or pixels.shape[1] != 2 or len(pixels) < (3 if outline else 1):
            raise UserError(f"give Nx2 pixels, and 3 or more for an outline, not the shape {pixels.shape}")
        if len(self) + len(pixels) > MAX_ANCHORS:
            raise UserError(
                f"{len(self)} anchors and {len(pixels)} more are over the limit of {MAX_ANCHORS}; remove some"
            )
        if not 0 <= frames_ago < len(self._history):
            raise UserError(
                f"there is no frame {frames_ago} before the last, as {len(self._history)} are kept; "
                "give a frame first, and add anchors soon after it"
            )
        size = (self._history[-1].grey.shape[::-1] / self._scale).round()
        if len(outside := pixels[~((pixels >= -0.5) & (pixels < size - 0.5)).all(1)]):
            raise UserError(
                f"the point {outside[0, 0]:g},{outside[0, 1]:g} is not in the image; give x and y within "
                f"{size[0]:.0f}x{size[1]:.0f}"
            )
        return pixels
