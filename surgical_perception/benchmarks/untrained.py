"""No weights are shipped for the larger backbones, and their values do not change the time."""

from surgical_perception.networks.dinov2 import SIZES, Dinov2
from surgical_perception.networks.surgical_dino import SurgicalDino, SurgicalDinoConfig
from surgical_perception.perception.models import Mono
from surgical_perception.perception.pipeline import Pipeline
from surgical_perception.perception.stages.mono import MonoStage
from surgical_perception.runtime.weights import DepthWeightsInfo


def untrained_pipeline(size: str) -> type[Pipeline]:
    config = SurgicalDinoConfig(size, normalise_taps=True)  # type: ignore[arg-type]

    class Untrained(Pipeline):
        @staticmethod
        def _load_mono(*_: object) -> Mono:
            network = SurgicalDino(config, Dinov2(SIZES[size], config.input_px))
            return Mono(MonoStage(network, None, None), DepthWeightsInfo("none", config, "none"), None)

    return Untrained
