"""Pairs the frames of two eyes that are stamped separately."""

import statistics
from collections import deque
from dataclasses import dataclass, field
from typing import Generic, TypeVar

FrameT = TypeVar("FrameT")

MAX_WAITING = 8  # frames by which one eye's delivery may lag the other's


@dataclass(frozen=True)
class _Waiting(Generic[FrameT]):
    stamp_ns: int
    arrival_ns: int
    is_unstamped: bool  # its stamp is zero, or that of the frame before
    frame: FrameT


@dataclass
class _Eye(Generic[FrameT]):
    waiting: deque[_Waiting[FrameT]] = field(default_factory=deque)
    last: tuple[int, int] | None = None  # the stamp and the time of arrival
    jumped: bool = False  # since the last pair


class _Period:
    def __init__(self, assumed_hz: float) -> None:
        self._assumed_ns = 1e9 / assumed_hz  # until an eye has sent two frames
        self._gaps_ns: deque[int] = deque(maxlen=16)

    def note(self, gap_ns: int) -> None:
        if gap_ns > 0:
            self._gaps_ns.append(gap_ns)

    def half_ns(self) -> float:
        if not self._gaps_ns:
            return self._assumed_ns / 2
        # Gaps that span lost frames would stretch the period, until neighbours passed for partners.
        short = sorted(self._gaps_ns)[len(self._gaps_ns) // 4]
        return statistics.median(gap for gap in self._gaps_ns if gap < 1.5 * short) / 2


class Pairing(Generic[FrameT]):
    """A frame's partner is the other eye's nearest in time, if that is within half a frame period.

    Where stamps do not advance, the same must hold for the times of arrival.
    """

    def __init__(self) -> None:
        self._eyes: tuple[_Eye[FrameT], _Eye[FrameT]] = (_Eye(), _Eye())
        self._stamps, self._arrivals = _Period(30), _Period(60)
        self.skew_ns: int | None = None  # right less left: of the last pair, or of frames that find none
        self.goes_by_arrival = False  # for the last frame

    def add(
        self, eye: int, stamp_ns: int, arrival_ns: int, frame: FrameT
    ) -> tuple[tuple[FrameT, FrameT] | None, int]:
        """`eye` is 0 for left. Returns the pair that this completes, and how many frames were given up."""
        own, other = self._eyes[eye], self._eyes[1 - eye]
        self.goes_by_arrival = stamp_ns == 0 or (own.last is not None and stamp_ns == own.last[0])
        new = _Waiting(stamp_ns, arrival_ns, self.goes_by_arrival, frame)
        given_up = self._note_times(own, other, new)
        distances = [self._distance(new, waiting) for waiting in other.waiting]
        if distances and min(distances) < 1:
            # What is older than this pair could only come out of order.
            older = distances.index(min(distances))
            given_up += older + len(own.waiting)
            own.waiting.clear()
            partner = [other.waiting.popleft() for _ in range(older + 1)][-1]
            own.jumped = other.jumped = False
            self._note_skew(eye, stamp_ns, partner.stamp_ns)
            return ((partner.frame, frame) if eye else (frame, partner.frame)), given_up
        own.waiting.append(new)
        if len(own.waiting) > MAX_WAITING:
            own.waiting.popleft()
            given_up += 1
            if other.waiting:
                self._note_skew(eye, stamp_ns, other.waiting[-1].stamp_ns)
        return None, given_up

    def _distance(self, a: _Waiting[FrameT], b: _Waiting[FrameT]) -> float:
        """In half periods."""
        by_stamp = abs(a.stamp_ns - b.stamp_ns) / self._stamps.half_ns()
        if not (a.is_unstamped or b.is_unstamped):
            return by_stamp
        return max(by_stamp, abs(a.arrival_ns - b.arrival_ns) / self._arrivals.half_ns())

    def _note_times(self, own: _Eye[FrameT], other: _Eye[FrameT], new: _Waiting[FrameT]) -> int:
        """Learns the periods. Returns how many waiting frames are given up because time jumped back."""
        last_stamp_ns, last_arrival_ns = own.last or (new.stamp_ns, new.arrival_ns)
        own.last = new.stamp_ns, new.arrival_ns
        self._stamps.note(new.stamp_ns - last_stamp_ns)
        self._arrivals.note(new.arrival_ns - last_arrival_ns)
        if new.stamp_ns >= last_stamp_ns:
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
