import signal
from contextlib import ExitStack

import numpy as np
import pytest
from samples import SMALL_RIG, difference, pixels_of
from sensor_msgs.msg import CompressedImage

from surgical_perception.camera.camera_info import calibration_from_message
from surgical_perception.sources import open_source
from surgical_perception.sources.image_decoding import rgb_from_message, stamp_ns_of
from surgical_perception.sources.images import write_image


@pytest.fixture
def folder(tmp_path):
    """Four frames, of the grey levels 10, 20, 30 and 40."""
    for index in range(1, 5):
        write_image(tmp_path / f"{index}.png", np.full((32, 48, 3), 10 * index, np.uint8))
    return tmp_path


def test_it_waits_for_the_named_node_and_loses_no_frame(ros, folder):
    with ros.start("replay_node", "/once", source=str(folder), loop=False, wait_for="observer") as node:
        node.logs("waiting for observer")
        with ros.listen("/once/image_raw") as images:
            assert node.exit_status() == 0
            ros.spin_until(lambda: len(images) == 4)
    assert [pixels_of(image)[0, 0, 0] for image in images] == [10, 20, 30, 40]
    assert {image.header.frame_id for image in images} == {"once_optical_frame"}
    assert (np.diff([stamp_ns_of(image.header) for image in images]) > 0).all()


def test_after_the_limit_it_loops_without_them(ros, folder):
    options = {"wait_for": "absent", "wait_limit_s": 0, "transport": "compressed", "rate": 2}
    with (
        ros.start("replay_node", "/loop", source=str(folder), **options) as node,
        ros.listen("/loop/image_raw/compressed", CompressedImage) as images,
    ):
        node.until(lambda: len(images) > 12)
        node.process.send_signal(signal.SIGTERM)
        assert node.exit_status() == 0
    assert "playing without absent" in node.log
    assert {round(rgb_from_message(image).mean()) for image in images} == {10, 20, 30, 40}


def test_a_broken_file_ends_it_after_the_good_frames(ros, folder):
    (folder / "3.png").write_bytes(b"text")
    with (
        ros.listen("/broken/image_raw") as images,
        ros.start("replay_node", "/broken", source=str(folder), wait_for="observer") as node,
    ):
        assert node.exit_status() == 1
        ros.spin_until(lambda: len(images) == 2)
    assert f"replay_node: error: cannot decode {folder / '3.png'}" in node.log
    assert "Traceback" not in node.log


def test_a_stereo_folder_plays_its_left_eye_with_its_calibration(ros, data):
    source = open_source(data / "stereo/open_cas")
    with (
        ros.listen("/cas/image_raw") as images,
        ros.listen("/cas/camera_info") as infos,
        ros.start(
            "replay_node", "/cas", source=str(data / "stereo/open_cas"), rate=0.2, wait_limit_s=0
        ) as node,
    ):
        node.until(lambda: images and images[-1].header in [info.header for info in infos])
    assert difference(pixels_of(images[0]), next(iter(source)).image) == 0
    assert (infos[0].distortion_model, list(infos[0].d)) == (
        "rational_polynomial",
        source.calibration.D.tolist(),
    )


def test_stereo_plays_both_eyes_with_their_calibrations_and_one_stamp(ros, stereo_folder, stereo_frame):
    with ExitStack() as stack:
        topics = [f"/two/{eye}/{name}" for name in ("image_raw", "camera_info") for eye in ("left", "right")]
        lefts, rights, *infos = (stack.enter_context(ros.listen(topic)) for topic in topics)
        options = {"source": str(stereo_folder), "loop": False, "wait_for": "observer"}
        assert stack.enter_context(ros.start("replay_node", "/two", mode=None, **options)).exit_status() == 0
        ros.spin_until(lambda: lefts and rights and all(infos))
    assert lefts[0].header == rights[0].header
    assert np.array_equal(
        [pixels_of(lefts[0]), pixels_of(rights[0])], [stereo_frame.image, stereo_frame.right]
    )
    assert [calibration_from_message(info[0]) for info in infos] == [SMALL_RIG.left, SMALL_RIG.right]


def test_a_source_with_one_eye_names_mono_mode(ros, folder):
    with ros.start("replay_node", "/one", mode=None, source=str(folder)) as node:
        assert node.exit_status() == 1
    assert "has no right eye" in node.log and "mode:=mono" in node.log
