import pytest

from surgical_perception.sources.rendered import RenderedSource


@pytest.fixture(scope="session")
def frames():
    """Unrelated rendered scenes, 320x256, with both eyes."""
    return [next(iter(RenderedSource(seed, 320, 256, stereo=True))) for seed in range(100, 106)]


@pytest.fixture(scope="session")
def swing():
    """A source, and the first half of its camera's swing."""
    source = RenderedSource(width=480, height=384, frame_count=24, stereo=True)
    return source, [frame for frame, _ in zip(source, range(12), strict=False)]
