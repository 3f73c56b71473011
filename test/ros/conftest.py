from importlib.util import find_spec

import pytest

if not find_spec("rclpy"):
    collect_ignore_glob = ["test_*.py"]


def pytest_itemcollected(item):
    item.add_marker(pytest.mark.ros)


@pytest.fixture(scope="session")
def ros(tmp_path_factory):
    """This process's own node, on loopback."""
    from harness import observer

    with observer(tmp_path_factory.mktemp("ros")) as node:
        yield node


@pytest.fixture(scope="session")
def depth_node(ros):
    """One process for every test that needs only the defaults."""
    with ros.start("depth_node", "/rig/left") as node:
        yield node.ready()


@pytest.fixture(scope="session")
def feature_node(ros):
    with ros.start("feature_node", "/tracked") as node:
        yield node.ready()


@pytest.fixture
def node(depth_node):
    """What `camera` publishes to. A module that tests another node overrides it."""
    return depth_node


@pytest.fixture
def camera(ros, node):
    with ros.camera(node) as camera:
        yield camera
    assert node.process.poll() is None, node.log
    assert "Traceback" not in node.log


@pytest.fixture(scope="session")
def scene():
    """A rendered endoscopic image, 320x256."""
    from surgical_perception.sources.rendered import RenderedSource

    return next(iter(RenderedSource(width=320, height=256))).image


@pytest.fixture(scope="session")
def depth_of():
    """What the Python API gives, which is what the node must publish."""
    from surgical_perception import MonoDepth

    model = MonoDepth(device="cpu")

    def run(image, calibration=None):
        model.calibration = calibration
        return model(image)

    return run


@pytest.fixture(scope="session")
def tracks_of():
    """What the Python API gives for a first frame."""
    from surgical_perception.perception.tracker import Tracker

    tracker = Tracker(device="cpu")

    def run(*images, calibration=None):
        tracker.calibration = calibration
        tracker.reset()
        return tracker(*images)

    return run


@pytest.fixture(scope="session")
def stereo_frame():
    """The raw views of SMALL_RIG, with their truth."""
    from samples import SMALL_RIG

    from surgical_perception.sources.rendered import RenderedSource

    return next(iter(RenderedSource(rig=SMALL_RIG, stereo=True)))


@pytest.fixture(scope="session")
def stereo_folder(stereo_frame, tmp_path_factory):
    from samples import SMALL_RIG, write_rig

    from surgical_perception.sources.images import write_image

    folder = tmp_path_factory.mktemp("stereo")
    write_rig(folder, SMALL_RIG)
    for eye, image in (("left", stereo_frame.image), ("right", stereo_frame.right)):
        (folder / eye).mkdir()
        write_image(folder / eye / "0.png", image)
    return folder
