"""The files of `--json` and `--picture`."""

import json
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from surgical_perception.errors import UserError, require_new
from surgical_perception.files import whole_file
from surgical_perception.sources.images import require_image_name, write_image


class ResultFiles:
    """Make it before the scoring, so that a name that is taken is refused at once."""

    def __init__(self, scores: Path | None, picture: Path | None) -> None:
        self._scores, self._picture = scores, picture
        require_new(*filter(None, (scores, picture)))
        if picture:
            require_image_name(picture)
            if scores and scores.resolve() == picture.resolve():
                raise UserError(f"--json and --picture are both {picture}; give two names")

    def save(self, scores: object, pictures: Iterable[np.ndarray]) -> None:
        """Both files or neither, as one alone would block the next run."""
        with ExitStack() as stack:
            if self._scores:
                stack.enter_context(whole_file(self._scores)).write_text(json.dumps(scores, indent=2) + "\n")
            if self._picture:
                write_image(self._picture, np.vstack(list(pictures)))
