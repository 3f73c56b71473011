"""Every parameter, declared once. Validation, descriptors, launch arguments and the docs follow from this."""

from dataclasses import dataclass, field, fields
from typing import Any, get_args

from surgical_perception.camera.limits import (
    CONFIDENCE,
    MAX_MONO_PX,
    MAX_TRACKS,
    MAX_WORKING_PX,
    SCALE_DOUBT,
    TRACKS,
    VERTICAL_ERROR,
)
from surgical_perception.camera.options import (
    CONFIDENCE_HELP,
    HELP,
    IGNORE_HELP,
    CameraOptions,
    Packing,
    Rectification,
)
from surgical_perception.errors import UserError

Value = str | bool | int | float

STEREO_EYES = ("left", "right")
_PIPELINE_OPTIONS = (
    *("device", "compile", "backbone", "weights", "matcher_weights", "instrument_weights"),
    *("working_px", "tracking_px", "mono_px", "max_tracks", "track_instruments"),
)
_MATCHER_WEIGHTS = "The matcher's weights file. If empty, the shipped one."


@dataclass(frozen=True)
class Spec:
    default: Value
    description: str
    choices: tuple[str, ...] = ()
    limits: tuple[float, float] | None = None
    live: bool = False  # whether it may be set while the node runs

    @property
    def default_text(self) -> str:
        return str(self.default).lower() if isinstance(self.default, bool) else str(self.default)

    @property
    def allowed(self) -> str:
        if self.choices:
            return " or ".join(self.choices)
        kind = {str: "text", bool: "true or false", int: "a whole number", float: "a number"}[
            type(self.default)
        ]
        return f"{kind} from {self.limits[0]:g} to {self.limits[1]:g}" if self.limits else kind

    def allows(self, value: Any) -> bool:
        types = (float, int) if type(self.default) is float else (type(self.default),)
        return (
            type(value) in types
            and (not self.choices or value in self.choices)
            and (not self.limits or self.limits[0] <= value <= self.limits[1])
        )


def parameter(default: Value, description: str, **constraints: Any) -> Any:
    return field(default=default, metadata={"spec": Spec(default, description, **constraints)})


@dataclass(frozen=True)
class NodeParameters:
    """What all nodes have."""

    mode: str = parameter(
        "stereo",
        "stereo uses image_raw and camera_info under left/ and right/; mono uses them directly.",
        choices=("stereo", "mono"),
    )
    transport: str = parameter(
        "raw", "compressed uses JPEG or PNG on image_raw/compressed.", choices=("raw", "compressed")
    )
    frame_id: str = parameter(
        "",
        "The camera's optical frame. If empty, the input's, or failing that NAMESPACE_optical_frame.",
        live=True,
    )
    calibration: str = parameter("", HELP["calibration"])
    rectification: str = parameter("auto", HELP["rectification"], choices=get_args(Rectification))
    packing: str = parameter("auto", HELP["packing"], choices=get_args(Packing))
    crop: str = parameter("", HELP["crop"])
    swap_eyes: bool = parameter(False, HELP["swap_eyes"])

    @classmethod
    def specs(cls) -> dict[str, Spec]:
        return {entry.name: entry.metadata["spec"] for entry in fields(cls)}

    def __post_init__(self) -> None:
        for name, spec in self.specs().items():
            if not spec.allows(value := getattr(self, name)):
                raise UserError(f"the parameter {name} must be {spec.allowed}, not {value!r}")

    def camera_options(self) -> CameraOptions:
        return CameraOptions(**{name: getattr(self, name) for name in HELP})

    @property
    def stereo(self) -> bool:
        return self.mode == "stereo"


@dataclass(frozen=True)
class ModelParameters(NodeParameters):
    """What the nodes that run a model on a camera have."""

    max_vertical_error: float = parameter(
        VERTICAL_ERROR,
        "Metres are withheld if the eyes' rows lie further apart than this share of the width.",
        limits=(0.0001, 1),
        live=True,
    )
    max_scale_doubt: float = parameter(
        SCALE_DOUBT,
        "Metres are withheld if the eyes' rows lie further apart than this share of the parallax.",
        limits=(0.001, 1000),
        live=True,
    )
    backbone: str = parameter(
        "", "DINOv2 as a folder or a Hugging Face name. If empty, the one the weights name."
    )
    instrument_weights: str = parameter("", "The instrument head's weights file. If empty, the shipped one.")
    ignore: str = parameter("", IGNORE_HELP)
    min_confidence: float = parameter(CONFIDENCE, CONFIDENCE_HELP, limits=(0, 0.999), live=True)
    device: str = parameter("auto", "auto, cpu, cuda or cuda:N. A device that is missing is an error.")
    compile: bool = parameter(True, "On CUDA, compile the model in the background while frames flow.")
    diagnostics_period_s: float = parameter(
        1.0, "Seconds between reports on /diagnostics.", limits=(0.05, 60), live=True
    )

    def pipeline_options(self) -> dict[str, Any]:
        """Those that are set: "" and 0 leave the choice to the pipeline."""
        given = {name: getattr(self, name, "") for name in _PIPELINE_OPTIONS}
        return {name: value for name, value in given.items() if value or value is False}


@dataclass(frozen=True)
class DepthParameters(ModelParameters):
    weights: str = parameter("", "The monocular model's weights file. If empty, the shipped one.")
    matcher_weights: str = parameter("", _MATCHER_WEIGHTS)
    working_px: int = parameter(
        0,
        "The matcher's size: 640 means about 640x512 pixels. 0 takes 640 on a GPU, 384 on a CPU.",
        limits=(0, MAX_WORKING_PX),
    )
    mono_px: int = parameter(
        0,
        "The side of the monocular model's input, a multiple of 14. 0 takes what the weights name.",
        limits=(0, MAX_MONO_PX),
    )
    cloud_stride: int = parameter(
        4, "The cloud takes every n-th pixel of every n-th row.", limits=(1, 64), live=True
    )


@dataclass(frozen=True)
class _TrackParameters(ModelParameters):
    max_tracks: int = parameter(TRACKS, "The most features in a frame.", limits=(1, MAX_TRACKS))
    track_instruments: bool = parameter(False, "Put features on instruments too.")
    tracking_px: int = parameter(
        0,
        "The tracker's size, counted like working_px. 0 takes that size, which saves an encoding.",
        limits=(0, MAX_WORKING_PX),
    )


@dataclass(frozen=True)
class FeatureParameters(_TrackParameters):
    weights: str = parameter("", _MATCHER_WEIGHTS)

    def pipeline_options(self) -> dict[str, Any]:
        options = super().pipeline_options()
        return {"matcher_weights": options.pop("weights", None), **options}


@dataclass(frozen=True)
class PerceptionParameters(_TrackParameters, DepthParameters):
    pass


@dataclass(frozen=True)
class ReplayParameters(NodeParameters):
    source: str = parameter("rendered", "A bag, a data set's sequence, a video, images, or rendered.")
    rate: float = parameter(1.0, "Speed, as a multiple of the source's own.", limits=(0.001, 1000), live=True)
    loop: bool = parameter(True, "Start again after the last frame.")
    clock: bool = parameter(False, "Publish /clock, and stamp frames with the source's own time.")
    wait_for: str = parameter("", "Names of nodes, with commas between, that must subscribe before it plays.")
    wait_limit_s: float = parameter(120.0, "Seconds after which it plays without them.", limits=(0, 3600))


# What the launch files take besides the nodes' parameters.
LAUNCH_ARGUMENTS = {
    "camera": Spec("/endoscope", "The camera's namespace, in which the nodes run."),
    "image": Spec("image_raw", "Each eye's image topic, if the camera calls it something else."),
    "rviz": Spec(False, "Open rviz2 when the first output comes."),
    "use_sim_time": Spec(False, "Take the time from /clock."),
}
