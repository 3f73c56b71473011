"""ORB-SLAM3 in RGB-D mode, as a consumer of our depth.

It runs in a process of its own, as it keeps its camera in static variables and prints much.
"""

import math
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

import cv2
import numpy as np

from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.errors import UserError

_BRANCHES, _LEVELS = 10, 3
_TRAINING_FRAMES = 20
_MAPPING_S = 0.1  # between frames, so that its mapping thread keeps up


def write_settings(folder: Path, rig: StereoCalibration, rate_hz: float) -> None:
    """Those of docs/slam.md. Its reader is strict about which numbers are whole."""
    (fx, _, cx, _), (_, fy, cy, _), _ = rig.left.P.tolist()
    camera = {"fx": fx, "fy": fy, "cx": cx, "cy": cy} | dict.fromkeys(("k1", "k2", "p1", "p2"), 0.0)
    orb = {"nFeatures": 1000, "scaleFactor": 1.2, "nLevels": 8, "iniThFAST": 10, "minThFAST": 3}
    viewer = "KeyFrameSize KeyFrameLineWidth GraphLineWidth PointSize CameraSize CameraLineWidth"
    groups: dict[str, Mapping[str, object]] = {
        "File": {"version": '"1.0"'},
        "Camera": {
            "type": '"PinHole"',
            "width": rig.width,
            "height": rig.height,
            "fps": round(rate_hz),
            "RGB": 1,
        },
        "Camera1": camera,
        "Stereo": {"ThDepth": 40.0, "b": rig.baseline_m},
        "RGBD": {"DepthMapFactor": 1.0},
        "ORBextractor": orb,
        "Viewer": dict.fromkeys([*viewer.split(), *(f"Viewpoint{axis}" for axis in "XYZF")], 1.0),
    }
    lines = [f"{group}.{name}: {value}" for group, values in groups.items() for name, value in values.items()]
    (folder / "settings.yaml").write_text("\n".join(["%YAML:1.0", *lines, ""]))


def write_frame(folder: Path, index: int, time_s: float, image: np.ndarray, /, **depths: np.ndarray) -> None:
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    np.savez(folder / f"{index:08d}.npz", time_s=time_s, grey=grey, **depths)  # type: ignore[arg-type]


def run_orb_slam(folder: Path, depth_name: str) -> list[np.ndarray | None]:
    """The poses as it gave them, frame by frame. Those of a second map have another origin, and are None."""
    command = [sys.executable, "-m", __name__, str(folder), depth_name]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", cwd=folder)
    if not (saved := folder / f"{depth_name}.npy").exists():
        cause = (done.stderr.strip().splitlines() or [f"it ended with status {done.returncode}"])[-1]
        raise UserError(f"ORB-SLAM3 failed ({cause}); install pyorbslam3 and libGL, or leave out --orb-slam")
    return [None if np.isnan(pose).any() else pose for pose in np.load(saved)]


def _track(folder: Path, depth_name: str) -> None:
    from pyorbslam3 import Sensor, Slam, TrackingState

    paths, vocabulary = sorted(folder.glob("*.npz")), folder / "vocabulary.txt"
    if not vocabulary.exists():
        greys = (np.load(path)["grey"] for path in paths[:: 1 + len(paths) // _TRAINING_FRAMES])
        vocabulary.write_text(_vocabulary(greys))
    poses = np.full((len(paths), 4, 4), np.nan)
    with Slam(vocabulary, folder / "settings.yaml", Sensor.RGBD) as slam:
        for pose, frame in zip(poses, map(np.load, paths), strict=True):
            found = slam.track_rgbd(frame["grey"], frame[depth_name], float(frame["time_s"]))
            if found.state == TrackingState.OK:
                pose[:] = found.pose_wc
            elif found.state != TrackingState.RECENTLY_LOST and np.isfinite(poses).any():
                break
            time.sleep(_MAPPING_S)
        np.save(folder / f"{depth_name}.npy", poses)


def _vocabulary(greys: Iterable[np.ndarray]) -> str:
    """A small tree of ORB words, as DBoW2's text: each node's parent, leaf flag, bytes and weight."""
    orb = cv2.ORB.create(1000, fastThreshold=3)
    found = [orb.detectAndCompute(grey, None)[1] for grey in greys]
    bits = np.unpackbits(np.vstack([rows for rows in found if rows is not None]), axis=1).astype(np.float32)
    lines = [f"{_BRANCHES} {_LEVELS} 0 0"]  # The zeros choose L1 scores and TF-IDF.

    def split(parent: int, members: np.ndarray, level: int) -> None:
        limit = (cv2.TERM_CRITERIA_MAX_ITER, 8, 0)
        _, labels, centres = cv2.kmeans(members, _BRANCHES, None, limit, 1, cv2.KMEANS_PP_CENTERS)
        for label, centre in enumerate(centres):
            own = members[labels[:, 0] == label]
            is_leaf = level == _LEVELS or len(own) < _BRANCHES
            word = " ".join(map(str, np.packbits(centre > 0.5)))
            lines.append(f"{parent} {int(is_leaf)} {word} {math.log(len(bits) / max(len(own), 1))}")
            if not is_leaf:
                split(len(lines) - 1, own, level + 1)

    split(0, bits, 1)
    return "\n".join(lines)  # Its reader would take a final newline for one more node.


if __name__ == "__main__":
    _track(Path(sys.argv[1]), sys.argv[2])
