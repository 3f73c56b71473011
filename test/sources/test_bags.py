"""Bags as a lab records them."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer

from surgical_perception import Calibration, StereoCalibration, UserError
from surgical_perception.messages.fields import camera_info_fields
from surgical_perception.sources import open_source
from surgical_perception.sources.bag_storage import TYPES

RIG = StereoCalibration.pinhole(48, 32, 40, 0.004)
PERIOD_MS = 40
LEFT, RIGHT = "/rig/left/image_raw", "/rig/right/image_raw"


def make(kind, **fields):
    return TYPES.types[kind.replace("/", "/msg/")](**fields)


def header(ms):
    stamp = make("builtin_interfaces/Time", sec=50 + ms // 1000, nanosec=ms % 1000 * 10**6)
    return make("std_msgs/Header", stamp=stamp, frame_id="/scope")


def image(topic, ms, red):
    """bgr8 with padded rows, or PNG."""
    bgr = np.full((32, 50, 3), (9, 0, red), np.uint8)
    if topic.endswith("compressed"):
        png = cv2.imencode(".png", bgr[:, :48])[1].ravel()
        return topic, ms, make("sensor_msgs/CompressedImage", header=header(ms), format="png", data=png)
    layout = {"height": 32, "width": 48, "encoding": "bgr8", "is_bigendian": 0, "step": 150}
    return topic, ms, make("sensor_msgs/Image", header=header(ms), data=bgr.ravel(), **layout)


def info(eye, camera, ms=0, **changes):
    roi = make("sensor_msgs/RegionOfInterest", x_offset=0, y_offset=0, height=0, width=0, do_rectify=False)
    fields = {**camera_info_fields(camera), "binning_x": 0, "binning_y": 0, "roi": roi, **changes}
    return f"/rig/{eye}/camera_info", ms, make("sensor_msgs/CameraInfo", header=header(0), **fields)


def pairs(count=5, suffix="", left=LEFT, right=RIGHT):
    """The right eye is stamped 7 ms later, and is 100 redder."""
    return [
        image(topic + suffix, index * PERIOD_MS + 7 * eye, index + 100 * eye)
        for index in range(count)
        for eye, topic in enumerate((left, right))
    ]


def record(path, messages, storage="MCAP", compression="NONE"):
    writer = Writer(path, version=9, storage_plugin=StoragePlugin[storage])
    writer.set_compression(CompressionMode[compression], CompressionFormat.ZSTD)
    with writer:
        kinds = {topic: message.__msgtype__ for topic, _, message in messages}
        connections = {topic: writer.add_connection(topic, kinds[topic], typestore=TYPES) for topic in kinds}
        for topic, ms, message in sorted(messages, key=lambda entry: entry[1]):
            writer.write(connections[topic], 10**15 + ms * 10**6, TYPES.serialize_cdr(message, kinds[topic]))
    return path


def reds(source):
    return [tuple(int(v[0, 0, 0]) for v in (frame.image, frame.right) if v is not None) for frame in source]


@pytest.mark.parametrize("suffix", ["", "/compressed"])
@pytest.mark.parametrize(
    "form",
    [("MCAP", "NONE"), ("MCAP", "STORAGE"), ("SQLITE3", "NONE"), ("SQLITE3", "MESSAGE"), ("SQLITE3", "FILE")],
)
def test_eyes_are_found_and_paired_with_a_calibration_sent_once_and_late(tmp_path, form, suffix):
    infos = [info("left", RIG.left, 90), info("right", RIG.right, 130)]
    output = image("/rig/depth/color", 0, 0)
    source = open_source(record(tmp_path / "a bag", [*pairs(5, suffix), *infos, output], *form), stereo=True)
    assert reds(source) == reds(source) == [(index, 100 + index) for index in range(5)]
    assert (source.rig, source.rate_hz, source.frame_count, source.has_truth) == (RIG, 25, 5, False)
    assert [frame.time_s for frame in source] == [0, 0.04, 0.08, 0.12, 0.16]
    assert next(iter(source)).image.shape == (32, 48, 3)


def test_lost_and_broken_frames_are_left_out_with_a_warning(tmp_path, caplog):
    messages = pairs()
    messages[6][2].encoding = "nonsense"
    del messages[3]
    assert reds(open_source(record(tmp_path / "bag", messages))) == [(0, 100), (2, 102), (4, 104)]
    assert "left out 2 of 5 frames" in caplog.text


def test_eyes_that_never_pair_are_refused(tmp_path):
    bag = record(tmp_path / "bag", [image(LEFT, 0, 1), image(RIGHT, 5000, 2)])
    with pytest.raises(UserError, match="half a frame period"):
        open_source(bag)
    assert reds(open_source(f"{bag}:{LEFT}")) == [(1,)]


def test_several_cameras_are_listed_and_each_offer_works(tmp_path):
    others = [image("/room/image", 0, 77), image("/other/image", 3, 78), image(f"{LEFT}/compressed", 0, 0)]
    bag = record(tmp_path / "bag", [*pairs(1), *others])
    with pytest.raises(UserError, match="several cameras") as caught:
        open_source(bag)
    offers = str(caught.value).partition("give ")[2].split(" or ")
    assert [reds(open_source(offer)) for offer in offers] == [[(78,)], [(0, 100)], [(77,)]]
    assert reds(open_source(f"{bag}:/rig")) == [(0, 100)]
    assert reds(open_source(f"{bag}/bag.mcap:/rig/right")) == [(100,)]
    assert reds(open_source(f"{bag}:/room/image,/other/image")) == [(77, 78)]
    with pytest.raises(UserError, match="no camera at /ri; give"):
        open_source(f"{bag}:/ri")
    with pytest.raises(UserError, match="no camera images; its topics are /rig/left/camera_info"):
        open_source(record(tmp_path / "blind", [info("left", RIG.left)]))


@pytest.mark.parametrize(
    ("right", "words"),
    [
        ([], "there is nothing on /rig/right/camera_info"),
        ([info("right", RIG.right, k=np.zeros(9))], "all zeros"),
        ([info("right", Calibration.pinhole(320, 240, 300, 300, 160, 120))], "for 320x240"),
        ([info("right", RIG.left)], "no baseline"),
        ([info("right", replace(RIG.right, P=RIG.right.P * [1, 1, 1, 1000]))], "millimetres"),
    ],
)
def test_an_unusable_camera_info_gives_no_rig(tmp_path, right, words):
    source = open_source(record(tmp_path / "bag", [*pairs(2), info("left", RIG.left), *right]))
    assert source.rig is None and words in source.camera.problem
    assert [frame.camera.eyes for frame in source] == [[RIG.left]] * 2


def test_a_calibration_that_goes_bad_ends_the_frames(tmp_path):
    infos = [info("left", RIG.left), info("right", RIG.right), info("right", RIG.left, 70)]
    with pytest.raises(UserError, match=r"from frame 000002 on.*no baseline"):
        list(open_source(record(tmp_path / "bag", [*pairs(), *infos])))


def test_rectified_topics_are_not_rectified_again(tmp_path):
    camera = replace(RIG.left, D=[0.1, 0, 0, 0, 0])
    bag = record(tmp_path / "bag", [image("/rig/left/image_rect_color", 0, 1), info("left", camera)])
    assert open_source(bag).calibration == camera.rectified() != camera


@pytest.mark.parametrize(("storage", "repair"), [("MCAP", "mcap recover"), ("SQLITE3", ".recover")])
def test_a_bag_that_is_cut_short_names_its_repair(tmp_path, storage, repair):
    bag = record(tmp_path / "bag", pairs(20), storage)
    (file,) = bag.glob("bag.*")
    file.write_bytes(file.read_bytes()[:100_000])
    with pytest.raises(UserError, match=f"{bag} is cut short.*{repair}") as caught:
        list(open_source(bag))
    assert str(file) in str(caught.value)
    (bag / "metadata.yaml").rename(tmp_path / "metadata.yaml")
    with pytest.raises(UserError, match=f"ros2 bag reindex {bag}"):
        open_source(bag)
    file.unlink()
    with pytest.raises(UserError, match=f"missing.*{file.name}"):
        open_source(tmp_path)
