"""A thread that always works on the newest item, so that it is never behind. It knows nothing of ROS."""

import threading
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

ItemT = TypeVar("ItemT")


class Worker(Generic[ItemT]):
    def __init__(self, work: Callable[[Iterator[ItemT]], None]) -> None:
        """`work` runs once in the thread. Its items end when the worker is stopped."""
        self._changed = threading.Condition()
        self._item: ItemT | None = None
        self._stopped = False
        # A daemon, so that one that is stuck in a download or a driver cannot keep the process alive.
        self._thread = threading.Thread(target=lambda: work(self._items()), name="worker", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def put(self, item: ItemT) -> bool:
        """Returns whether this replaced an item that was never taken."""
        with self._changed:
            replaced, self._item = self._item is not None, item
            self._changed.notify()
        return replaced

    def stop(self) -> None:
        with self._changed:
            self._stopped = True
            self._changed.notify()

    def join(self, limit_s: float) -> bool:
        """Returns whether it has ended."""
        self._thread.join(limit_s)
        return not self._thread.is_alive()

    def _items(self) -> Iterator[ItemT]:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._item is not None or self._stopped)
                item, self._item = self._item, None
            if self._stopped or item is None:
                return
            yield item
