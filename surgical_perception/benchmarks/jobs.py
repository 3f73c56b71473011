"""Each job, as each interface is asked for it. Importing this loads nothing."""

from typing import NamedTuple

from surgical_perception.camera.limits import CPU_WORKING_PX

SMALL_SGBM = f"SGBM at {CPU_WORKING_PX} px"


class Job(NamedTuple):
    outputs: tuple[str, ...]  # a Pipeline's; with none, the job is the Matcher's
    peers: tuple[str, ...]  # Times are given against the first, and only that one runs as a command.
    command: str
    node: str
    topics: tuple[str, ...]  # in the order in which the node publishes them
    stereo: bool = False
    track_instruments: bool = False  # No peer keeps its features off instruments.


JOBS = {
    "mono": Job(
        ("depth",),
        ("paper's recipe",),
        "depth {clip}/left --out {out} --depth-only",
        "depth_node",
        ("relative_depth/image",),
    ),
    "mask": Job(
        ("depth", "instruments"),
        ("mono depth alone",),
        "depth {clip}/left --out {out}",
        "depth_node",
        ("relative_depth/image", "instruments/mask"),
    ),
    "stereo": Job(
        ("depth",),
        ("DIS", "SGBM", SMALL_SGBM),
        "depth {clip} --out {out} --depth-only",
        "depth_node",
        ("depth/image",),
        stereo=True,
    ),
    "match": Job(
        (),
        ("SIFT",),
        "match {clip}/left/0.jpg {clip}/right/0.jpg --out {out}.png",
        "feature_node",
        ("features/matches",),
        stereo=True,
        track_instruments=True,
    ),
    "track": Job(
        ("tracks",),
        ("KLT",),
        "track {clip}/left --out {out}.csv --track-instruments",
        "feature_node",
        ("features/matches",),
        track_instruments=True,
    ),
    "anchors": Job(
        ("anchors",),
        ("KLT on anchors", "DIS from the first frame"),
        "anchors {clip}/left --out {out} --outline {clip}/outline.csv",
        "perception_node",
        ("anchors/points",),
    ),
    "pose": Job(
        ("pose",),
        ("SGBM, KLT and PnP",),
        "depth {clip} --out {out}",
        "perception_node",
        ("odometry",),
        stereo=True,
    ),
    "both": Job(
        ("depth", "tracks"),
        ("DIS and KLT",),
        "track {clip} --out {out}.csv --track-instruments",
        "perception_node",
        ("features/matches", "depth/image"),
        stereo=True,
        track_instruments=True,
    ),
    "all": Job(
        ("depth", "tracks", "instruments"),
        ("DIS and KLT",),
        "depth {clip} --out {out}",
        "perception_node",
        ("features/matches", "depth/tissue"),
        stereo=True,
    ),
}
