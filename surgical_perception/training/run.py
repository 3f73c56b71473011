"""A training run's folder and device, and the samples that it keeps there."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import torch

from surgical_perception.training.checkpoint import read_checkpoint
from surgical_perception.training.samples import Make, SampleFile, Samples

Track = Callable[[Iterable[Any], str], Iterable[Any]]  # Shows the progress of a loop over items.


class Run:
    """It refuses the folder of a run with another recipe, before hours go into preparing samples."""

    def __init__(
        self, folder: Path, recipe: Any, device: torch.device, track: Track = lambda items, _: items
    ) -> None:
        self.folder, self.device, self.track = folder, device, track
        checkpoint = read_checkpoint(folder, recipe)
        self.resumed_names = set(checkpoint["state"]) if checkpoint else set()

    def file(self, name: str, made_from: Any, make: Make) -> SampleFile:
        """It is made again only if `made_from` changes, or a file under one of the paths in that."""
        key = hashlib.sha256(json.dumps(made_from, default=self._stamp).encode()).hexdigest()
        return SampleFile.prepared(self.folder / "samples" / f"{name}.samples", key, make)

    def samples(self, name: str, made_from: Any, make: Make) -> Samples:
        return self.all_of(self.file(name, made_from, make))

    def all_of(self, *files: SampleFile) -> Samples:
        return Samples([(file, range(file.contents.count)) for file in files], self.device)

    def _stamp(self, source: Path) -> str:
        digest = hashlib.sha256(os.fsencode(source))
        path = source.expanduser()
        if not path.exists():  # It may be BAG:/TOPIC.
            path = Path(str(path).rpartition(":/")[0] or path)
        for file in self._files_under(path):
            status = file.stat()
            digest.update(os.fsencode(f"{file} {status.st_size} {status.st_mtime_ns}"))
        return digest.hexdigest()

    def _files_under(self, path: Path) -> Iterator[Path]:
        if path.is_file():
            yield path
        elif path.is_dir() and path.resolve() != self.folder.resolve():
            for inner in sorted(path.iterdir()):
                if not inner.name.startswith("."):
                    yield from self._files_under(inner)
