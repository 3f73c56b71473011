import json
from dataclasses import replace

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import save_file

from surgical_perception import Calibration, MonoDepth, UserError
from surgical_perception.runtime.weights import (
    MetricCamera,
    load_depth_weights,
    save_depth_weights,
    shipped_depth_weights,
)

CAMERA = Calibration.pinhole(640, 512, 500, 500, 320, 256)


def test_the_shipped_adapter_is_small_relative_and_says_what_it_is():
    info, _ = load_depth_weights(shipped_depth_weights())
    assert shipped_depth_weights().stat().st_size < 10e6
    assert (info.backbone, info.network.size, info.metric_camera) == ("facebook/dinov2-small", "small", None)
    assert "rendered" in info.training_data


def test_a_saved_file_reads_back_the_same_and_is_metric_only_for_its_camera(tmp_path):
    info, tensors = load_depth_weights(shipped_depth_weights())
    info = replace(info, metric_camera=MetricCamera.of(CAMERA))
    save_depth_weights(tmp_path / "mine.safetensors", info, tensors)
    read_info, read_tensors = load_depth_weights(tmp_path / "mine.safetensors")
    assert read_info == info
    torch.testing.assert_close(read_tensors, tensors, rtol=0, atol=0)

    model = MonoDepth(weights=tmp_path / "mine.safetensors", device="cpu")
    zoomed = Calibration.pinhole(640, 512, 520, 520, 320, 256)
    for camera, metric in ((None, False), (CAMERA, True), (CAMERA.binned(2, 2), True), (zoomed, False)):
        model.calibration = camera
        assert model.is_metric is metric


def _edit_network(metadata, **changes):
    info = json.loads(metadata["info"])
    info["network"].update(changes)
    metadata["info"] = json.dumps(info)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda t, m: t.pop("head.bias"), r"head.bias should be \(256,\) but is absent"),
        (lambda t, m: t.update(extra=torch.ones(1)), "extra should be absent"),
        (lambda t, m: t["head.bias"].fill_(torch.nan), "head.bias holds NaN"),
        (lambda t, m: m.clear(), "an unknown model"),
        (lambda t, m: m.update(format_version="99"), "version is 99.*upgrade"),
        (lambda t, m: _edit_network(m, rank=3), "does not fit its network"),
        (lambda t, m: _edit_network(m, rank="4"), "rank must be of type int"),
        (lambda t, m: _edit_network(m, size="huge"), "size must be one of"),
        (lambda t, m: _edit_network(m, size="base"), "is not the DINOv2-base"),
        (lambda t, m: _edit_network(m, colour="red"), "must have the keys"),
    ],
)
def test_loading_is_strict(tmp_path, damage, message):
    _, tensors = load_depth_weights(shipped_depth_weights())
    with safe_open(shipped_depth_weights(), "pt") as file:
        metadata = file.metadata()
    damage(tensors, metadata)
    save_file(tensors, tmp_path / "bad.safetensors", metadata or None)
    with pytest.raises(UserError, match=message):
        MonoDepth(weights=tmp_path / "bad.safetensors", device="cpu")


def test_missing_cut_and_foreign_files_are_named(tmp_path):
    (tmp_path / "cut.safetensors").write_bytes(shipped_depth_weights().read_bytes()[:-100])
    torch.save({"a": torch.ones(1)}, tmp_path / "pickle.pt")
    for name in ("missing.safetensors", "cut.safetensors", "pickle.pt"):
        with pytest.raises(UserError, match=f"{name}.*give a .safetensors file"):
            MonoDepth(weights=tmp_path / name, device="cpu")
    with pytest.raises(UserError, match=r"has no model\.safetensors"):
        MonoDepth(backbone=tmp_path, device="cpu")
    with pytest.raises(UserError, match="is not the DINOv2-small"):
        MonoDepth(backbone=shipped_depth_weights(), device="cpu")


@pytest.mark.parametrize(("device", "message"), [("cuda:99", "not available"), ("tpu", "unknown")])
def test_a_device_that_is_not_there_is_an_error(device, message):
    with pytest.raises(UserError, match=message):
        MonoDepth(device=device)
