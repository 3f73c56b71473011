"""Times the commands that run once for a recording, each on a small and a large one.

python test/measure_commands.py

`calibrate` stands beside the script that OpenCV's tutorial leads to. `depth --fuse` needs Open3D.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
from chessboards import BOARD, poses, render_pair

from surgical_perception.benchmarks.clip import write_clip
from surgical_perception.benchmarks.measurement import peak_memory_until_exit_mb
from surgical_perception.sources.images import write_image

# The width and height, the pairs that show the board, and the frames that are fused.
_SIZES = {"small": (640, 480, 15, 20), "large": (1920, 1440, 40, 60)}
_OPENCV = """
import glob, sys, cv2, numpy as np

folder, counts, square_m = sys.argv[1], (int(sys.argv[2]), int(sys.argv[3])), float(sys.argv[4])
lefts, rights = [], []
for name in glob.glob("*.png", root_dir=f"{folder}/left"):
    greys = [cv2.imread(f"{folder}/{eye}/{name}", cv2.IMREAD_GRAYSCALE) for eye in ("left", "right")]
    (in_left, left), (in_right, right) = (cv2.findChessboardCornersSB(grey, counts) for grey in greys)
    if in_left and in_right:
        lefts.append(left)
        rights.append(right)
grid = np.mgrid[: counts[0], : counts[1], :1].T.reshape(-1, 3).astype(np.float32) * square_m
grids, size = [grid] * len(lefts), greys[0].shape[::-1]
eyes = [x for found in (lefts, rights) for x in cv2.calibrateCamera(grids, found, size, None, None)[1:3]]
print(cv2.stereoCalibrate(grids, lefts, rights, *eyes, size, flags=cv2.CALIB_USE_INTRINSIC_GUESS)[:7])
"""


def write_boards(folder, size, count):
    for index, pose in enumerate(poses(count)):
        for eye, view in zip(("left", "right"), render_pair(pose, seed=index), strict=True):
            write_image(folder / eye / f"{index}.png", cv2.resize(view, size))


def report(name, *arguments):
    def cpu_s():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    began_cpu_s, began_s = cpu_s(), time.monotonic()
    with subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL) as process:
        peak_mb = peak_memory_until_exit_mb(process)
    if process.returncode:
        sys.exit(f"{name} failed")
    print(f"{name}: {time.monotonic() - began_s:.1f} s, {cpu_s() - began_cpu_s:.1f} CPU s, {peak_mb:.0f} MB")


def main(folder, width, height, pairs, frames):
    boards, rig, clip = folder / "boards", folder / "rig", folder / "clip"
    write_boards(boards, (width, height), pairs)
    write_clip(clip, width, height, frames)
    ours = "-m", "surgical_perception.cli.main"
    board = "--board", f"{BOARD.columns}x{BOARD.rows}", "--square-mm", 1000 * BOARD.square_m
    print(f"{width}x{height}, {pairs} pairs with the board, {frames} frames of tissue")
    report("OpenCV's calibration", "-c", _OPENCV, boards, BOARD.columns, BOARD.rows, BOARD.square_m)
    report("calibrate", *ours, "calibrate", boards, *board, "--out", rig)
    report("check --board", *ours, "check", boards, "--calibration", rig, *board)
    report("check", *ours, "check", clip)
    report("depth --fuse", *ours, "depth", clip, "--fuse", "--out", folder / "fused")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", choices=_SIZES, help="by default, both")
    chosen = parser.parse_args().size
    for size in [chosen] if chosen else _SIZES:
        with tempfile.TemporaryDirectory() as name:
            main(Path(name), *_SIZES[size])
