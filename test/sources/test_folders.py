import cv2
import numpy as np
import pytest

from surgical_perception import UserError
from surgical_perception.sources import open_source
from surgical_perception.sources.images import read_image, write_image


def flat(red):
    return np.full((32, 48, 3), (red, 0, 90), np.uint8)


def reds(source):
    return [int(frame.image[0, 0, 0]) for frame in source]


def write_video(path, codec):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), 10, (48, 32))
    for index in range(50):
        writer.write(flat(5 * index)[..., ::-1].copy())
    writer.release()
    return path


def cut_short(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])


def test_a_folder_plays_in_natural_order_without_stray_files(tmp_path):
    for name, red in {"f10.PNG": 10, "f2.png": 2, "f1.bmp": 1, "._f1.png": 99, "deep/f0.png": 0}.items():
        write_image(tmp_path / name, flat(red))
    (tmp_path / "notes.txt").write_text("x")
    source = open_source(tmp_path)
    assert reds(source) == reds(source) == [1, 2, 10]
    assert [(frame.name, frame.time_s) for frame in source] == [("f1", 0), ("f2", 0.04), ("f10", 0.08)]
    assert (source.frame_count, source.calibration) == (3, None)
    assert reds(open_source(tmp_path / "f2.png")) == [2]


def test_frames_never_share_a_name(tmp_path):
    for name in ("a.png", "a.bmp"):
        write_image(tmp_path / name, flat(0))
    assert len({frame.name for frame in open_source(tmp_path)}) == 2


def test_stereo_folders_give_pairs_and_count_a_missing_partner(tmp_path, caplog):
    for name, red in {"left/1.png": 1, "right/1.png": 101, "left/2.png": 2, "right/2.png": 102}.items():
        write_image(tmp_path / name, flat(red))
    assert [(frame.image[0, 0, 0], frame.right[0, 0, 0]) for frame in open_source(tmp_path)] == [
        (1, 101),
        (2, 102),
    ]
    (tmp_path / "right/1.png").unlink()
    assert reds(open_source(tmp_path)) == [2] and "left out 1 image" in caplog.text


def test_a_video_gives_rgb_frames_with_their_times(tmp_path):
    source = open_source(write_video(tmp_path / "clip é.mp4", "mp4v"))
    assert (source.frame_count, source.rate_hz) == (50, 10)
    np.testing.assert_allclose(reds(source), 5 * np.arange(50), atol=8)
    np.testing.assert_allclose([frame.time_s for frame in source], np.arange(50) / 10)


def test_a_folder_s_video_is_not_passed_over_in_silence(tmp_path, caplog):
    write_video(tmp_path / "a.mp4", "mp4v")
    write_image(tmp_path / "coverage.png", flat(1))  # as after `calibrate FOLDER --out FOLDER`
    assert open_source(tmp_path).frame_count == 50 and not caplog.text
    write_video(tmp_path / "b.wmv", "WMV2")
    with pytest.raises(UserError, match=r"several videos \(a.mp4, b.wmv\)"):
        open_source(tmp_path)
    write_image(tmp_path / "still.png", flat(2))
    assert reds(open_source(tmp_path)) == [2] and "not a.mp4, b.wmv" in caplog.text


@pytest.mark.parametrize(
    ("name", "codec"), [("clip.mp4", "mp4v"), ("clip.avi", "MJPG"), ("clip.mkv", "MJPG")]
)
def test_a_truncated_video_is_named(tmp_path, name, codec):
    cut_short(write_video(tmp_path / name, codec))
    with pytest.raises(UserError, match=f"{name}.*cut short"):
        list(open_source(tmp_path / name))


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_a_truncated_image_is_named(tmp_path, name):
    write_image(tmp_path / name, np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8))
    cut_short(tmp_path / name)
    with pytest.raises(UserError, match=f"{name}: it is cut short"):
        read_image(tmp_path / name)


def test_wrong_sources_are_named(tmp_path):
    (tmp_path / "notes.txt").write_text("These are notes.\n" * 400)
    for name, words in {
        "gone.mp4": "does not exist",
        "notes.txt": "not a video",
        ".": "holds no images",
    }.items():
        with pytest.raises(UserError, match=words):
            open_source(tmp_path / name)


def test_an_image_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    for name in ("a.xyz", "file/a.png"):
        with pytest.raises(UserError, match=f"cannot write .*{name}"):
            write_image(tmp_path / name, flat(0))


def test_real_sources(data):
    assert sum(1 for _ in open_source(data / "clips/VID26_693.mp4")) == 800
    source = open_source(data / "stereo/open_cas")
    (frame,) = source
    assert frame.image.shape == frame.right.shape == (source.calibration.height, source.calibration.width, 3)
