"""Nested NamedTuples and lists of tensors and None, as a flat list and a hashable layout."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor


class _Leaf(NamedTuple):
    shape: torch.Size
    dtype: torch.dtype


class _Branch(NamedTuple):
    kind: type
    children: tuple["Layout", ...]


Layout = _Leaf | _Branch | None


class Flat(NamedTuple):
    layout: Layout
    tensors: list[Tensor]

    def tree(self) -> Any:
        return _build(self.layout, iter(self.tensors))

    def clone(self) -> "Flat":
        return Flat(self.layout, [x.clone() for x in self.tensors])

    def apart_from(self, memory: set[int]) -> "Flat":
        """With a copy of each tensor that lives in `memory`."""
        return Flat(self.layout, [x.clone() if storage_of(x) in memory else x for x in self.tensors])


def flatten(tree: Any) -> Flat:
    tensors: list[Tensor] = []
    return Flat(_collect(tree, tensors), tensors)


def storage_of(tensor: Tensor) -> int:
    """A tensor and its views share this."""
    return tensor.untyped_storage().data_ptr()


def memory_of(tensors: Iterable[Tensor]) -> set[int]:
    return set(map(storage_of, tensors))


def _collect(tree: Any, tensors: list[Tensor]) -> Layout:
    if tree is None:
        return None
    if isinstance(tree, Tensor):
        tensors.append(tree)
        return _Leaf(tree.shape, tree.dtype)
    if not isinstance(tree, tuple | list):
        raise TypeError(f"inputs, outputs and state hold only tensors and None, not {type(tree).__name__}")
    return _Branch(type(tree), tuple([_collect(child, tensors) for child in tree]))


def _build(layout: Layout, tensors: Iterator[Tensor]) -> Any:
    if layout is None:
        return None
    if isinstance(layout, _Leaf):
        return next(tensors)
    children = [_build(child, tensors) for child in layout.children]
    return layout.kind(*children) if hasattr(layout.kind, "_fields") else layout.kind(children)
