"""The anchors' topics."""

from itertools import pairwise

import numpy as np
from geometry_msgs.msg import Point, Pose, Vector3
from sensor_msgs.msg import Image, PointCloud2
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker, MarkerArray

from surgical_perception.pictures import draw_anchors
from surgical_perception.ros.geometry_messages import cloud_message, cloud_row
from surgical_perception.ros.image_messages import image_message
from surgical_perception.ros.outputs import Output, Scene

POINTS, MARKERS, PREVIEW = "anchors/points", "anchors/markers", "anchors/preview"
ANCHOR_ROW = cloud_row("x y z u v id outline visible score", ("id", "outline", "visible"))
_MEASURED = 8  # The newest single points, between which distances are shown.
_SEEN, _HIDDEN = ColorRGBA(g=1.0, b=0.4, a=1.0), ColorRGBA(r=1.0, g=0.6, a=1.0)


def _points(scene: Scene) -> PointCloud2:
    anchors = scene.result.anchors
    rows = np.empty(len(anchors.ids), ANCHOR_ROW)
    rows["x"], rows["y"], rows["z"] = anchors.xyz.T
    rows["u"], rows["v"] = anchors.points.T
    rows["id"], rows["outline"] = anchors.ids, anchors.outlines
    rows["visible"], rows["score"] = anchors.visible, anchors.scores
    return cloud_message(rows[None], scene.header)


def _markers(scene: Scene) -> MarkerArray:
    anchors, markers = scene.result.anchors, [Marker(header=scene.header, action=Marker.DELETEALL)]
    known = np.isfinite(anchors.xyz[:, 2])

    def add(kind: int, size_m: float, **fields: object) -> None:
        scale = Vector3(x=size_m, y=size_m, z=size_m)
        markers.append(
            Marker(header=scene.header, ns="anchors", id=len(markers), type=kind, scale=scale, **fields)
        )

    for colour, chosen in ((_SEEN, known & anchors.visible), (_HIDDEN, known & ~anchors.visible)):
        if chosen.any():
            add(Marker.SPHERE_LIST, 0.001, color=colour, points=list(map(_point, anchors.xyz[chosen])))
    for outline in set(anchors.outlines[known].tolist()) - {0}:
        ring = list(map(_point, anchors.xyz[known & (anchors.outlines == outline)]))
        add(Marker.LINE_STRIP, 0.0004, color=_SEEN, points=[*ring, ring[0]])
    for rows in pairwise(np.flatnonzero(known & (anchors.outlines == 0))[-_MEASURED:]):
        ends, ids = anchors.xyz[list(rows)], anchors.ids[list(rows)]
        straight = anchors.distance_mm(ids[0], ids[1])
        along = anchors.distance_mm(ids[0], ids[1], along_surface=True)
        text = f"{straight:.1f}mm" + (f"\n{along:.1f}mm-on-tissue" if np.isfinite(along) else "")
        add(Marker.LINE_STRIP, 0.0002, color=_SEEN, points=list(map(_point, ends)))
        add(Marker.TEXT_VIEW_FACING, 0.002, color=_SEEN, text=text, pose=Pose(position=_point(ends.mean(0))))
    return MarkerArray(markers=markers)


def _point(xyz: np.ndarray) -> Point:
    return Point(**dict(zip("xyz", xyz.tolist(), strict=True)))


def _preview(scene: Scene) -> Image:
    result, anchors = scene.result, scene.result.anchors
    picture = draw_anchors(
        result.image, anchors.points, anchors.visible, anchors.outlines, result.instruments
    )
    return image_message(picture, scene.header)


ANCHOR_OUTPUTS = {
    POINTS: Output(PointCloud2, ("anchors",), _points),
    MARKERS: Output(MarkerArray, ("anchors",), _markers),
    PREVIEW: Output(Image, ("anchors",), _preview),
}
