"""Everything that yields frames."""

from pathlib import Path

from surgical_perception.errors import UserError
from surgical_perception.sources.folder import FolderSource
from surgical_perception.sources.frame import Frame, Source
from surgical_perception.sources.images import is_image_name
from surgical_perception.sources.video import VideoSource

__all__ = ["Frame", "Source", "open_source"]


def open_source(source: str | Path, stereo: bool = False) -> Source:
    """A video, an image, a folder of images or stereo pairs, or ("" or "rendered") the rendered scene.

    With `stereo`, every frame has a right view.
    """
    if str(source) in ("", "rendered"):
        from surgical_perception.sources.rendered import RenderedSource  # needs torch, which is slow to load

        # Two eyes take twice as long to render, so they make a shorter swing.
        return RenderedSource(frame_count=16, stereo=True, reach=0.4) if stereo else RenderedSource()
    path = Path(source).expanduser()
    if not path.exists():
        raise UserError(f"the source {path} does not exist; give a video, an image, a folder or 'rendered'")
    opened = FolderSource(path) if path.is_dir() or is_image_name(path) else VideoSource(path)
    if stereo and not opened.is_stereo:
        raise UserError(
            f"the source {path} has no right eye; give a folder with left/ and right/, "
            "or mode:=mono (--mode mono on the command line)"
        )
    return opened
