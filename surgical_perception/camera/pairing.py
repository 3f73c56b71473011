"""Pairs the frames of two eyes that are stamped separately."""

import statistics
from collections import deque
from dataclasses import dataclass, field
from typing import Generic, TypeVar

FrameT = TypeVar("FrameT")

MAX_WAITING = 8  # frames by which one eye's delivery may lag the other's
_ASSUMED_PERIOD_NS = 10**9 / 30  # until an eye has sent two frames


@dataclass
class _Eye(Generic[FrameT]):
    waiting: deque[tuple[int, FrameT]] = field(default_factory=deque)
    last_stamp_ns: int | None = None
    jumped: bool = False  # since the last pair


class Pairing(Generic[FrameT]):
    """A frame's partner is the other eye's nearest in time, if that is within half a frame period."""

    def __init__(self) -> None:
        self._eyes: tuple[_Eye[FrameT], _Eye[FrameT]] = (_Eye(), _Eye())
        self._gaps_ns: deque[int] = deque(maxlen=16)
        self.skew_ns: int | None = None  # right less left: of the last pair, or of frames that find none

    def add(self, eye: int, stamp_ns: int, frame: FrameT) -> tuple[tuple[FrameT, FrameT] | None, int]:
        """`eye` is 0 for left. Returns the pair that this completes, and how many frames were given up."""
        own, other = self._eyes[eye], self._eyes[1 - eye]
        given_up = self._note_stamp(own, other, stamp_ns)
        distances = [abs(stamp_ns - stamp) for stamp, _ in other.waiting]
        if distances and min(distances) < self._period_ns() / 2:
            # What is older than this pair could only come out of order.
            older = distances.index(min(distances))
            given_up += older + len(own.waiting)
            own.waiting.clear()
            partner_stamp_ns, partner = [other.waiting.popleft() for _ in range(older + 1)][-1]
            own.jumped = other.jumped = False
            self._note_skew(eye, stamp_ns, partner_stamp_ns)
            return ((partner, frame) if eye else (frame, partner)), given_up
        own.waiting.append((stamp_ns, frame))
        if len(own.waiting) > MAX_WAITING:
            own.waiting.popleft()
            given_up += 1
            if other.waiting:
                self._note_skew(eye, stamp_ns, other.waiting[-1][0])
        return None, given_up

    def _note_stamp(self, own: _Eye[FrameT], other: _Eye[FrameT], stamp_ns: int) -> int:
        gap_ns = 0 if own.last_stamp_ns is None else stamp_ns - own.last_stamp_ns
        own.last_stamp_ns = stamp_ns
        if gap_ns > 0:
            self._gaps_ns.append(gap_ns)
        if gap_ns >= 0:
            return 0
        # Time has jumped back. If it did for the other eye first, that one's frames are already new.
        stale = [own] if other.jumped else [own, other]
        own.jumped = True
        count = sum(len(eye.waiting) for eye in stale)
        for eye in stale:
            eye.waiting.clear()
        return count

    def _note_skew(self, eye: int, stamp_ns: int, other_stamp_ns: int) -> None:
        self.skew_ns = stamp_ns - other_stamp_ns if eye else other_stamp_ns - stamp_ns

    def _period_ns(self) -> float:
        if not self._gaps_ns:
            return _ASSUMED_PERIOD_NS
        # Gaps that span lost frames would stretch the period, until neighbours passed for partners.
        short = sorted(self._gaps_ns)[len(self._gaps_ns) // 4]
        return statistics.median(gap for gap in self._gaps_ns if gap < 1.5 * short)
