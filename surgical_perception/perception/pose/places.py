"""A bounded store of places, and which of them to try."""

import numpy as np

from surgical_perception.perception.pose.place import Place
from surgical_perception.perception.pose.rigid import carried, spread
from surgical_perception.perception.sight import Sight

_MOST = 12
_MIN_OVERLAP = 0.4
_MOST_MISSES, _RETRY_FRAMES = 3, 100  # A place whose tissue has changed gives way to a new one.


class Places:
    """Each `number` is the present frame's."""

    def __init__(self) -> None:
        self._places: list[Place] = []  # The origin's is the first, and stays.

    def __len__(self) -> int:
        return len(self._places)

    def keep(self, number: int, place: Place) -> None:
        place.found_at = number
        if len(self._places) == _MOST:
            self._places.remove(min(self._places[1:], key=lambda x: x.found_at))
        self._places.append(place)

    def surest_in_sight(self, number: int, now: Sight, to_camera: np.ndarray) -> Place | None:
        for place in sorted(self._places, key=lambda x: spread(carried(to_camera, x.drift))):
            is_hopeful = place.misses < _MOST_MISSES or number > place.tried_at + _RETRY_FRAMES
            if is_hopeful and place.shows(now, to_camera).mean() > _MIN_OVERLAP:
                return place
        return None

    def next_to_search(self, number: int, latest_first: bool) -> Place:
        """The place that was found last has every other turn, and the others share the rest."""
        place = max(self._places, key=lambda x: x.found_at)
        if not latest_first and place is max(self._places, key=lambda x: x.tried_at):
            place = min(self._places, key=lambda x: x.tried_at)
        place.tried_at = number
        return place
