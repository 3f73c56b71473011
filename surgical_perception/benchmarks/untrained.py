"""No weights are shipped for the larger backbones, and their values do not change the time."""

from surgical_perception.networks.dinov2 import SIZES, Dinov2
from surgical_perception.networks.surgical_dino import SurgicalDino, SurgicalDinoConfig
from surgical_perception.perception.pipeline import Pipeline
from surgical_perception.runtime.weights import DepthWeightsInfo


def untrained_pipeline(size: str) -> type[Pipeline]:
    config = SurgicalDinoConfig(size, normalise_taps=True)  # type: ignore[arg-type]

    class Untrained(Pipeline):
        @staticmethod
        def _load_depth_network(*_: object) -> tuple[SurgicalDino, DepthWeightsInfo]:
            network = SurgicalDino(config, Dinov2(SIZES[size], config.input_px))
            return network, DepthWeightsInfo("none", config, "none")

    return Untrained
