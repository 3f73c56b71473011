import subprocess
import sys

import cv2
import numpy as np
import onnxruntime
from command import run

from surgical_perception import MonoDepth
from surgical_perception.sources.rendered import BASELINE_M, RenderedSource


def test_the_exported_depth_network_gives_pythons_depth(tmp_path):
    run("export", "depth", tmp_path / "depth.onnx")
    image = next(iter(RenderedSource(width=224, height=224))).image
    planes = image.transpose(2, 0, 1)[None] / np.float32(255)
    (depth,) = onnxruntime.InferenceSession(tmp_path / "depth.onnx").run(["depth"], {"image": planes})
    assert np.nanmean(np.abs(cv2.resize(depth[0, 0], (224, 224)) / MonoDepth()(image).depth - 1)) < 0.005


def test_export_is_quiet(tmp_path):
    command = [sys.executable, "-m", "surgical_perception.cli.main", "export", "matcher", tmp_path / "m.onnx"]
    result = subprocess.run([*command, "--width", "64", "--height", "64"], capture_output=True, check=True)
    assert not result.stderr


def test_the_exported_stereo_network_gives_the_true_disparity(tmp_path):
    run("export", "stereo", tmp_path / "stereo.onnx", "--width", 320, "--height", 256)
    source = RenderedSource(width=320, height=256, stereo=True)
    frame = next(iter(source))
    a, b = (
        cv2.cvtColor(x, cv2.COLOR_RGB2GRAY)[None, None] / np.float32(255) for x in (frame.image, frame.right)
    )
    flow, confidence = onnxruntime.InferenceSession(tmp_path / "stereo.onnx").run(None, {"a": a, "b": b})
    assert np.median(np.abs(flow[0, 0] + source.rig.focal_px * BASELINE_M / frame.depth_m)) < 0.1
    assert confidence.shape == (1, 2, 128, 160) and np.median(confidence) > 0.9
