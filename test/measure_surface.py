"""Fuses a rendered operation with `depth --fuse`, and measures the surface against the true tissue.

python test/measure_surface.py --seed 101

The tissue keeps still, and two instruments move over it. Depth, masks and poses are all the package's own.
"""

import argparse
import tempfile
from pathlib import Path

import cv2
import numpy as np

from surgical_perception.cli.main import app
from surgical_perception.sources.bag_writer import new_bag
from surgical_perception.sources.rendered_operation import RenderedOperation


def distances_mm(vertices, bare_frames):
    """At most how far each lies from the tissue: along the ray of the view in which that is least.

    The frames show no instrument, and the first one's camera is the vertices' frame.
    """
    least = np.full(len(vertices), np.inf)
    for frame in bare_frames:
        to_camera = np.linalg.inv(frame.pose) @ bare_frames[0].pose
        xyz = vertices @ to_camera[:3, :3].T + to_camera[:3, 3]
        pixels = (xyz @ frame.calibration.K[:2].T / xyz[:, 2:]).astype(np.float32)
        true_z = [
            cv2.remap(frame.depth_m, part[None], None, cv2.INTER_LINEAR, borderValue=np.nan)[0]
            for part in np.array_split(pixels, 1 + len(pixels) // 30000)  # OpenCV's limit
        ]
        least = np.fmin(least, np.linalg.norm(xyz, axis=1) * np.abs(np.concatenate(true_z) / xyz[:, 2] - 1))
    return 1000 * least


def main(seed, folder):
    import open3d

    with new_bag(folder / "bag", stereo=True) as bag:
        for frame in RenderedOperation(seed, frame_count=60, breath_mm=0):
            bag.write(frame)
    app(["depth", str(folder / "bag"), "--out", str(folder / "out"), "--fuse"], standalone_mode=False)
    vertices = np.asarray(open3d.io.read_triangle_mesh(str(folder / "out/rgbd/surface.ply")).vertices)
    bare = RenderedOperation(seed, frame_count=10, stereo=False, breath_mm=0, instruments=0)
    distances = distances_mm(vertices, list(bare))
    median, p90 = np.percentile(distances, [50, 90], method="nearest")
    print(f"{len(vertices)} vertices: median {median:.2f} mm, 90% within {p90:.2f} mm")
    print(f"{np.mean(distances > 3):.1%} are over 3 mm off, or in no true view")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=101)
    with tempfile.TemporaryDirectory() as name:
        main(parser.parse_args().seed, Path(name))
