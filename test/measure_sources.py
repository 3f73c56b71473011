"""Measures convert and replay on rendered SCARED folders, for docs/sources.md. It needs 20 GB in FOLDER.

python test/measure_sources.py FOLDER
"""

import gzip
import io
import shutil
import subprocess
import sys
import tarfile
import time
from contextlib import ExitStack
from itertools import cycle, islice
from pathlib import Path

import data_trees
import numpy as np
import tifffile

from surgical_perception.benchmarks.measurement import peak_memory_mb, peak_memory_until_exit_mb

_REPLAYED_FRAMES = 250  # ten times what is read ahead


def write_repeating(path, name, contents, count):
    """Compresses each content once, which gzip allows."""
    packed = [gzip.compress(content + bytes(-len(content) % 512), 1) for content in contents]
    with path.open("wb") as file:
        for index in range(count):
            header = tarfile.TarInfo(name.format(index))
            header.size = len(contents[index % len(contents)])
            file.write(gzip.compress(header.tobuf()) + packed[index % len(contents)])
        file.write(gzip.compress(bytes(1024)))


def sparse_points(frame, random):
    """A quarter of each view holds floats that hardly compress."""
    points = np.zeros((2, *frame.depth_m.shape, 3), np.float32)
    points[:, 256:768, 320:960] = 1000 * frame.depth_m[256:768, 320:960, None] + random.random(
        (2, 512, 640, 3)
    )
    content = io.BytesIO()
    tifffile.imwrite(content, np.vstack(points), photometric="rgb")
    return content.getvalue()


def write_sequence(folder, count):
    frames = data_trees.render(data_trees.write_scared_calibration(folder), 3, shrink=4)
    data_trees.write_scared_video(folder, islice(cycle(frames), count))
    points = [sparse_points(frame, np.random.default_rng(0)) for frame in frames]
    write_repeating(folder / "data/scene_points.tar.gz", "scene_points{:06d}.tiff", points, count)
    poses = [data_trees.pose_json(frame) for frame in frames]
    write_repeating(folder / "data/frame_data.tar.gz", "frame_data{:06d}.json", poses, count)


def measure_convert(source, out, storage):
    command = [
        sys.executable,
        "-m",
        "surgical_perception.cli.main",
        "convert",
        source,
        out,
        "--storage",
        storage,
    ]
    started_s = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        peak_mb = peak_memory_until_exit_mb(process)
    assert process.returncode == 0
    size_gb = sum(file.stat().st_size for file in out.iterdir()) / 1e9
    print(f"convert {out.name}: {time.monotonic() - started_s:.1f} s, {peak_mb:.0f} MB, {size_gb:.1f} GB")


def measure_replay(ros, source, truth):
    """The rate at which a subscriber in another process gets every topic."""
    from sensor_msgs.msg import Image

    topics = ["left/image_raw", "right/image_raw", *["ground_truth/depth"] * truth]
    arrivals = {topic: [] for topic in topics}
    with ExitStack() as stack:
        for topic, times in arrivals.items():
            note = lambda _, times=times: times.append(time.monotonic())  # noqa: E731
            stack.callback(ros.destroy_subscription, ros.create_subscription(Image, f"/m/{topic}", note, 10))
        node = stack.enter_context(ros.start("replay_node", "/m", mode="stereo", source=str(source)))
        node.until(lambda: min(map(len, arrivals.values())) >= _REPLAYED_FRAMES)
        peak_mb = peak_memory_mb(node.process.pid)
    rate_hz = min((len(times) - 51) / (times[-1] - times[50]) for times in arrivals.values())
    print(f"replay {source.name}, truth {truth}: {rate_hz:.1f} Hz, {peak_mb:.0f} MB")


def main(folder):
    sys.path.append(str(Path(__file__).parent / "ros"))
    from harness import observer

    write_sequence(folder / "scared_100", 100)
    for storage in ("sqlite3", "mcap"):
        measure_convert(folder / "scared_100", folder / f"{storage}_100", storage)
    with observer(folder) as ros:
        for name in ("scared_100", "sqlite3_100", "mcap_100"):
            for truth in (False, True):
                measure_replay(ros, folder / name, truth)
    write_sequence(folder / "scared_1000", 1000)
    measure_convert(folder / "scared_1000", folder / "sqlite3_1000", "sqlite3")
    for name in ("scared_1000", "sqlite3_1000"):
        shutil.rmtree(folder / name)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
