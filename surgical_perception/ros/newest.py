"""A mailbox that holds one item, so that a slow reader is never behind."""

import threading
from typing import Generic, TypeVar

ItemT = TypeVar("ItemT")


class Newest(Generic[ItemT]):
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._item: ItemT | None = None

    def put(self, item: ItemT) -> bool:
        """Returns whether this replaced an item that was never taken."""
        with self._changed:
            replaced, self._item = self._item is not None, item
            self._changed.notify()
        return replaced

    def take(self) -> ItemT:
        with self._changed:
            while self._item is None:
                self._changed.wait()
            item, self._item = self._item, None
        return item
