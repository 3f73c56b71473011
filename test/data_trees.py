"""Small trees in the layouts of SCARED, Hamlyn and SERV-CT, from the renderer, with each layout's traps."""

import io
import json
import tarfile
from dataclasses import replace

import cv2
import numpy as np
import tifffile
import yaml

from surgical_perception.camera.calibration import Calibration
from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.sources import Camera
from surgical_perception.sources.images import write_image
from surgical_perception.sources.rendered import RenderedSource

SCARED_SIZE, SCARED_RATE_HZ = (1280, 1024), 25
# Like an Xi's, but turned further, so that mixing up the raw and the rectified view shows.
SCARED_NUMBERS = {
    "M1": [[1035, 0, 597], [0, 1034, 520], [0, 0, 1]],
    "D1": [[-0.03, 0.01, 0, 0, 0]],
    "M2": [[1036, 0, 688], [0, 1035, 521], [0, 0, 1]],
    "D2": [[-0.02, 0.01, 0, 0, 0]],
    "R": cv2.Rodrigues(np.array([0.002, -0.004, 0.001]))[0],
    "T": [[-4.14, -0.03, 0.25]],
}
_WORLD = np.eye(4)  # far from the camera and turned, so that an inverted pose shows
_WORLD[:3, :3], _WORLD[:3, 3] = cv2.Rodrigues(np.array([0.4, -2.5, 0.9]))[0], (0.03, -0.2, 0.11)


def render(rig, count, shrink, seed=23):
    """Frames for the rig, rendered smaller and enlarged. The truth is unknown in the top left corner."""
    small = StereoCalibration(rig.left.binned(shrink, shrink), rig.right.binned(shrink, shrink))
    source = iter(RenderedSource(seed, frame_count=max(2 * count - 2, 1), stereo=True, rig=small, reach=0.5))
    frames = []
    for _, frame in zip(range(count), source, strict=False):
        size = (rig.width, rig.height)
        image, right = (
            cv2.resize(eye, size, None, 0, 0, cv2.INTER_CUBIC) for eye in (frame.image, frame.right)
        )
        depth_m = cv2.resize(frame.depth_m, size, interpolation=cv2.INTER_NEAREST_EXACT)
        depth_m[:40, :60] = np.nan
        frames.append(replace(frame, image=image, right=right, depth_m=depth_m, pose=_WORLD @ frame.pose))
    return frames


def write_calibration(file, calibration):
    matrices = {
        "camera_matrix": "K",
        "distortion_coefficients": "D",
        "rectification_matrix": "R",
        "projection_matrix": "P",
    }
    fields = {key: {"data": getattr(calibration, name).ravel().tolist()} for key, name in matrices.items()}
    file.write_text(
        yaml.safe_dump({"image_width": calibration.width, "image_height": calibration.height, **fields})
    )


def write_scared_calibration(folder):
    folder.mkdir(parents=True)
    storage = cv2.FileStorage(str(folder / "endoscope_calibration.yaml"), cv2.FILE_STORAGE_WRITE)
    for name, matrix in SCARED_NUMBERS.items():
        storage.write(name, np.array(matrix, np.float32))
    storage.release()
    return StereoCalibration.load(folder)


def write_archive(path, members):
    with tarfile.open(path, "w:gz", compresslevel=1) as tar:
        for name, content in members:
            header = tarfile.TarInfo(name)
            header.size = len(content)
            tar.addfile(header, io.BytesIO(content))


def points_tiff(depth_m, camera, video):
    """XYZ in mm. A video's has zeros for unknown, and a lower half that must not be read."""
    x, y = np.meshgrid(np.arange(camera.width), np.arange(camera.height))
    rays = np.dstack(
        [(x - camera.K[0, 2]) / camera.K[0, 0], (y - camera.K[1, 2]) / camera.K[1, 1], x * 0 + 1]
    )
    points = (rays * depth_m[..., None] * 1000).astype(np.float32)
    points[..., :2] = points[..., :2].round()  # quicker to compress
    if video:
        points = np.vstack([np.nan_to_num(points), np.full_like(points, 7)])
    content = io.BytesIO()
    tifffile.imwrite(content, points, photometric="rgb")
    return content.getvalue()


def pose_json(frame):
    world_to_camera = np.linalg.inv(frame.pose)
    world_to_camera[:3, 3] *= 1000
    names = {"KL": "M1", "KR": "M2", "DL": "D1", "DR": "D2", "R": "R", "T": "T"}
    fields = {
        "camera-calibration": {ours: np.array(SCARED_NUMBERS[name]).tolist() for ours, name in names.items()},
        "camera-pose": world_to_camera.tolist(),
        "timestamp": 1_558_000_000_000_000 + round(frame.time_s * 1e6),
    }
    return json.dumps(fields).encode()


def write_keyframe(folder, frame, rig):
    for eye, image in (("Left", frame.image), ("Right", frame.right)):
        cv2.imwrite(str(folder / f"{eye}_Image.png"), cv2.cvtColor(image, cv2.COLOR_RGB2BGRA))
    (folder / "left_depth_map.tiff").write_bytes(points_tiff(frame.depth_m, rig.left, video=False))


def write_scared_video(folder, frames):
    (folder / "data").mkdir()
    size = (SCARED_SIZE[0], 2 * SCARED_SIZE[1])
    video = cv2.VideoWriter(
        str(folder / "data/rgb.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), SCARED_RATE_HZ, size
    )
    for frame in frames:
        video.write(cv2.cvtColor(np.vstack([frame.image, frame.right]), cv2.COLOR_RGB2BGR))
    video.release()


def write_scared_archives(folder, frames, rig):
    order = np.roll(np.arange(len(frames)), 1)
    points = [(f"scene_points{i:06d}.tiff", points_tiff(frames[i].depth_m, rig.left, True)) for i in order]
    write_archive(folder / "data/scene_points.tar.gz", [("._scene_points000000.tiff", b"macOS"), *points])
    poses = [(f"./frame_data{i:06d}.json", pose_json(frames[i])) for i in order[::-1]]
    write_archive(folder / "data/frame_data.tar.gz", poses)


def write_scared(root):
    """Returns each keyframe folder's true frames."""
    names = ("dataset_1/keyframe_1", "dataset_1/keyframe_5", "dataset_8/keyframe_0", "dataset_9/keyframe_0")
    rig, *_ = [write_scared_calibration(root / name) for name in names]
    frames = render(rig, 3, shrink=4)
    truth = dict(zip(names, (frames, frames[1:2], frames[:0:-1], frames[:2]), strict=True))
    whole, still, without_keyframe, without_truth = names
    for name in (whole, still):
        write_keyframe(root / name, truth[name][0], rig)
    for name in (whole, without_keyframe, without_truth):
        write_scared_video(root / name, truth[name])
    for name in (whole, without_keyframe):
        write_scared_archives(root / name, truth[name], rig)
    return truth


def _write_steps(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), np.nan_to_num(values).round().astype(np.uint16))


def write_hamlyn(root):
    truth = {}
    for name, (width, height) in {"rectified01": (640, 480), "rectified14": (720, 288)}.items():
        rig = StereoCalibration.pinhole(width, height, 0.75 * width, 0.005)
        truth[name] = render(rig, 2, shrink=4)
        for index, frame in enumerate(truth[name]):
            write_image(root / name / f"image01/{index:010d}.jpg", frame.image)
            write_image(root / name / f"image02/{index:010d}.jpg", frame.right)
            _write_steps(root / name / f"depth01/{index:010d}.png", frame.depth_m * 1000)
            _write_steps(root / name / f"depth02/{index:010d}.png", np.full((height, width), 7))
        np.savetxt(root / name / "intrinsics.txt", rig.left.P)
    return truth


def write_serv_ct(root):
    """Each pair has its own rig. Rows 100 to 109 have no reference, and 110 to 139 are occluded."""
    truth = {}
    for number, (name, focal_px) in enumerate(
        [("Experiment_1", 600), ("Experiment_1", 660), ("Experiment_2", 630)]
    ):
        left, right = (Calibration.pinhole(720, 576, focal_px, focal_px, cx, 280) for cx in (340, 365))
        rig = StereoCalibration(left, replace(right, P=right.P - np.eye(3, 4, 3) * focal_px * 0.0055))
        (frame,) = render(rig, 1, shrink=3)
        folder, stem = root / name, f"{number + 1:03d}"
        write_image(folder / f"Left_rectified/{stem}.png", frame.image)
        write_image(folder / f"Right_rectified/{stem}.png", frame.right)
        disparity = focal_px * rig.baseline_m / frame.depth_m + rig.disparity_at_infinity_px
        _write_steps(folder / f"Ground_truth_CT/DepthL/{stem}.png", (frame.depth_m * 256_000).clip(0, 65535))
        _write_steps(folder / f"Ground_truth_CT/Disparity/{stem}.png", disparity.clip(0) * 256)
        colours = np.zeros_like(frame.image)
        stripes = np.array([(0, 0, 255), (255, 255, 0), (255, 0, 0), (0, 255, 0)])
        colours[100:140] = stripes.repeat(10, axis=0)[:, None]
        write_image(folder / f"Ground_truth_CT/OcclusionL/{stem}.png", colours)
        (folder / "Rectified_calibration").mkdir(exist_ok=True)
        storage = cv2.FileStorage(str(folder / f"Rectified_calibration/{stem}.json"), cv2.FILE_STORAGE_WRITE)
        storage.write("P1", np.array(rig.left.P))
        storage.write("P2", rig.right.P * [1, 1, 1, 1000])
        storage.write(
            "Q", np.array([[1, 0, 0, -340], [0, 1, 0, -280], [0, 0, 0, focal_px], [0, 0, 1 / 5.5, 25 / 5.5]])
        )
        storage.release()
        frame.depth_m[100:110] = np.nan
        occluded = np.zeros(frame.depth_m.shape, bool)
        occluded[110:140] = True
        truth.setdefault(name, []).append(
            replace(frame, name=stem, camera=Camera.of_rig(rig), occluded=occluded, pose=None)
        )
    return truth
