"""`convert`, and `depth` on what it reads and writes."""

import resource
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import yaml
from command import MODULE, run, run_process
from mcap.reader import make_reader

from surgical_perception import UserError
from surgical_perception.sources import Frame, open_source
from surgical_perception.sources.bag_writer import new_bag
from surgical_perception.sources.images import write_image
from surgical_perception.sources.truth import rectified_depth

SEQUENCE = "dataset_1/keyframe_1"
GREY = Frame(np.full((32, 48, 3), 9, np.uint8), 0, "0")


def test_an_mcap_bag_holds_the_source_for_a_second_reader_too(scared_root, tmp_path):
    run("convert", scared_root / SEQUENCE, tmp_path / "bag", "--storage", "mcap", "--camera", "rig")
    source, bag = (open_source(path, truth=True) for path in (scared_root / SEQUENCE, tmp_path / "bag"))
    frames = list(source)
    assert (bag.rig, bag.rate_hz) == (source.rig, 25)
    for ours, theirs in zip(bag, frames, strict=True):
        assert np.array_equal([ours.image, ours.right], [theirs.image, theirs.right])
        np.testing.assert_allclose(ours.pose, theirs.pose, atol=1e-6)
        assert np.mean(np.abs(ours.depth_m / theirs.depth_m - 1) < 1e-4) > 0.95

    with (tmp_path / "bag/bag.mcap").open("rb") as file:
        reader = make_reader(file, validate_crcs=True)
        assert reader.get_summary().statistics.message_count == 7 * 3
        rights, depths = (
            [message for *_, message in reader.iter_messages(topics=[f"/rig/{name}"])]
            for name in ("right/image_raw", "ground_truth/depth")
        )
    assert [message.log_time for message in rights] == [10**9, 1_040_000_000, 1_080_000_000]
    assert rights[2].data.endswith(frames[2].right.tobytes())
    assert depths[2].data.endswith(rectified_depth(frames[2].depth_m, source.calibration).tobytes())


def test_the_default_is_what_humble_plays_and_depth_follows_each_pair_s_rig(
    serv_ct_root, serv_ct_truth, tmp_path
):
    run("convert", serv_ct_root / "Experiment_1", tmp_path / "bag")
    metadata = yaml.safe_load((tmp_path / "bag/metadata.yaml").read_text())["rosbag2_bagfile_information"]
    assert (metadata["version"], metadata["storage_identifier"]) == (8, "sqlite3")
    assert {t["topic_metadata"]["offered_qos_profiles"] for t in metadata["topics_with_message_count"]} == {
        ""
    }
    assert "in metres" in run("depth", tmp_path / "bag", "--out", tmp_path / "out")
    for index, true in enumerate(serv_ct_truth["Experiment_1"]):
        error = np.abs(np.load(tmp_path / f"out/depth/{index:06d}.npy") / true.depth_m - 1)
        assert np.nanmedian(error) < 0.02 and np.isfinite(error).mean() > 0.5


def test_depth_writes_no_metres_for_swapped_eyes_or_without_a_rig(serv_ct_root, hamlyn_root, tmp_path):
    copy = shutil.copytree(serv_ct_root / "Experiment_2", tmp_path / "copy")
    for old, new in (("Left", "Old"), ("Right", "Left"), ("Old", "Right")):
        (copy / f"{old}_rectified").rename(copy / f"{new}_rectified")
    assert "swapped" in run("depth", copy, "--out", tmp_path / "out", status=1)
    arguments = ("depth", hamlyn_root / "rectified14", "--out", tmp_path / "out")
    assert "extrinsics.txt, which is missing" in run(*arguments, "--mode", "stereo", status=1)
    assert not (tmp_path / "out").exists()
    assert "not metres" in run(*arguments)
    assert {path.name for path in (tmp_path / "out").iterdir()} == {
        "relative_depth",
        "instruments",
        "rgbd",
        "preview.png",
        "preview.mp4",
    }


def test_it_never_overwrites(tmp_path):
    with pytest.raises(UserError, match="exists already"), new_bag(tmp_path / "bag", stereo=False) as bag:
        bag.write(GREY)
        (tmp_path / "bag").write_text("made meanwhile")
    assert "exists already" in run("convert", write_frames(tmp_path / "in", 1), tmp_path / "bag", status=1)
    with pytest.raises(UserError, match="cannot hold"), new_bag(tmp_path / "bag?", stereo=False):
        pass
    assert (tmp_path / "bag").read_text() == "made meanwhile"
    assert {path.name for path in tmp_path.iterdir()} == {"bag", "in"}


def write_frames(folder, count):
    write_image(folder / "0.png", np.zeros((512, 640, 3), np.uint8))
    for index in range(1, count):
        (folder / f"{index}.png").symlink_to("0.png")
    return folder


@pytest.mark.parametrize("storage", ["sqlite3", "mcap"])
def test_a_disk_that_takes_no_more_is_named_and_nothing_is_left(tmp_path, storage):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**21, 2**21))

    arguments = (write_frames(tmp_path / "in", 8), tmp_path / "out/bag", "--storage", storage)
    message = run_process("convert", *arguments, status=1, preexec_fn=limit)
    assert f"cannot write the bag {tmp_path}/out/bag" in message and "disk's space" in message
    assert not any((tmp_path / "out").iterdir())


def test_a_truncated_archive_is_named_and_nothing_is_left(scared_root, tmp_path):
    archive = shutil.copytree(scared_root / SEQUENCE, tmp_path / "in") / "data/scene_points.tar.gz"
    archive.write_bytes(archive.read_bytes()[:-4])
    assert f"{archive} is cut short" in run("convert", tmp_path / "in", tmp_path / "out/bag", status=1)
    assert not list(tmp_path.glob("out/*"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_leaves_nothing_that_looks_whole(tmp_path, number):
    folder, out = write_frames(tmp_path / "in", 3000), tmp_path / "out"
    with subprocess.Popen(
        [sys.executable, *MODULE, "convert", folder, out / "bag"],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not any(file.stat().st_size > 2**21 for file in out.rglob("*.db3")):
            time.sleep(0.005)
        process.send_signal(number)
    assert process.returncode != 0
    left = [path.name for path in out.iterdir()]
    assert len(left) == (number == signal.SIGKILL) and all(name.endswith(".unfinished") for name in left)
    assert not list(out.rglob("metadata.yaml"))
