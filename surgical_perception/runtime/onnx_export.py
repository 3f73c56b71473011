"""Each network as an ONNX file of fixed size, checked against onnxruntime before it is written."""

import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from surgical_perception.camera.working_size import SIDE_MULTIPLE_PX
from surgical_perception.errors import UserError
from surgical_perception.files import write_whole
from surgical_perception.networks.cmmcan import Cmmcan
from surgical_perception.networks.cmmcan.layers import fold_norms
from surgical_perception.runtime.matcher_weights import load_matcher_network
from surgical_perception.runtime.weights import load_depth_network

_OPSET = 18
_TOLERANCE = 1e-3


class _DenseMatch(nn.Module):
    def __init__(self, network: Cmmcan, stereo: bool) -> None:
        super().__init__()
        self.network, self.stereo = network, stereo

    def forward(self, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
        first, second = self.network.encode(torch.cat([a, b])).split()
        matching = self.network.match(
            first, second.descriptors, torch.ones(1, 1, 1, 1) if self.stereo else None
        )
        return self.network.dense_flow(matching.levels[-1]), matching.levels[-1].logits.sigmoid()


def export_depth(out: Path, weights: Path | None, backbone: str | None) -> float:
    """Like `export_matcher`, it returns the relative difference between onnxruntime and torch."""
    network, info = load_depth_network(weights, backbone)
    if info.network.size == "giant":
        raise UserError("DINOv2-giant is above the 2 GB of one ONNX file; export a smaller model")
    network.encoder.merge_lora()
    side = info.network.input_px
    return _export(network, {"image": _texture(3, side, side)}, ["depth"], out)


def export_matcher(out: Path, weights: Path | None, width: int, height: int, stereo: bool) -> float:
    if width % SIDE_MULTIPLE_PX or height % SIDE_MULTIPLE_PX:
        raise UserError(f"the width and height must be multiples of {SIDE_MULTIPLE_PX}, not {width}x{height}")
    network, _ = load_matcher_network(weights)
    fold_norms(network)
    scene = _texture(1, height, width + 6)
    pair = {"a": scene[..., :-6].contiguous(), "b": scene[..., 6:].contiguous()}
    return _export(_DenseMatch(network, stereo), pair, ["flow", "confidence"], out)


def _texture(channels: int, height: int, width: int) -> Tensor:
    coarse = torch.rand(1, channels, height // 4, width // 4, generator=torch.Generator().manual_seed(0))
    return F.interpolate(coarse, (height, width), mode="bilinear")


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    """It warns that torchvision is absent, and of torch's own deprecations. Neither is the user's to fix."""
    log = logging.getLogger("torch.onnx")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            yield
    finally:
        log.setLevel(level)


@torch.no_grad()
def _export(module: nn.Module, inputs: Mapping[str, Tensor], outputs: list[str], out: Path) -> float:
    try:
        import onnxruntime
        import onnxscript  # noqa: F401  (torch's exporter needs it)
    except ImportError as error:
        raise UserError(f"exporting needs {error.name}; run pip install onnxruntime onnxscript") from error

    examples = tuple(inputs.values())
    with _quiet_exporter():
        program = torch.onnx.export(
            module.eval(),
            examples,
            input_names=list(inputs),
            output_names=outputs,
            opset_version=_OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    content = program.model_proto.SerializeToString()
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    theirs = session.run(None, {name: value.numpy() for name, value in inputs.items()})
    ours = module(*examples)
    pairs = zip(theirs, ours if isinstance(ours, tuple) else [ours], strict=True)
    difference = max(float(np.abs(x - y.numpy()).mean() / y.abs().mean()) for x, y in pairs)
    if not difference < _TOLERANCE:
        raise UserError(
            f"onnxruntime differs from torch by {difference:.2%}, so {out} was not written; upgrade both"
        )
    write_whole(out, content)
    return difference
