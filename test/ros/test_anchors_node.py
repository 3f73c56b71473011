"""Anchors through perception_node."""

import numpy as np
from geometry_msgs.msg import Point, Point32, PointStamped, Polygon, PolygonStamped
from samples import SMALL_RIG, pixels_of
from std_msgs.msg import Header
from std_srvs.srv import Trigger

from surgical_perception.ros.anchor_outputs import ANCHOR_ROW, MARKERS, POINTS, PREVIEW


def rows_of(outputs):
    return np.frombuffer(outputs[POINTS].data, ANCHOR_ROW)


def test_each_way_to_add_them_a_jump_in_time_and_clearing(ros, stereo_frame):
    pair = stereo_frame.image, stereo_frame.right
    moved = [np.roll(view, 12, axis=1) for view in pair]
    kinds = {"add_pixel": PointStamped, "add_point": PointStamped, "add_outline": PolygonStamped}
    with (
        ros.start("perception_node", "/pinned", mode=None) as node,
        ros.camera(node.ready(), stereo=True) as camera,
    ):
        add = {
            name: ros.create_publisher(kind, f"/pinned/anchors/{name}", 10) for name, kind in kinds.items()
        }
        add["click"] = ros.create_publisher(Point, f"/pinned/{PREVIEW}_mouse_left", 10)
        clear = ros.create_client(Trigger, "/pinned/anchors/clear")
        node.until(lambda: all(x.get_subscription_count() for x in add.values()) and clear.service_is_ready())
        camera.calibrate(SMALL_RIG)
        seen = camera.exchange(pair, POINTS, MARKERS, PREVIEW)[POINTS].header
        camera.exchange(moved, POINTS)

        def until_there_are(count):
            def are_there(outputs):
                return len(rows_of(outputs)) == count == rows_of(outputs)["visible"].sum()

            return camera.exchange(moved, POINTS, MARKERS, PREVIEW, until=are_there)

        add["add_pixel"].publish(
            PointStamped(header=Header(stamp=camera.stamp_of(1)), point=Point(x=9.0, y=9.0))
        )
        add["add_pixel"].publish(PointStamped(header=seen, point=Point(x=80.0, y=60.0)))
        (first,) = rows_of(until_there_are(1))
        assert np.hypot(first["u"] - 92, first["v"] - 60) < 1.5 and "is too old" in node.log
        add["add_point"].publish(PointStamped(point=Point(**{name: float(first[name]) for name in "xyz"})))
        until_there_are(2)
        add["click"].publish(Point(x=150.0, y=60.0))
        until_there_are(3)
        corners = [Point32(x=x, y=y) for x, y in ((60.0, 100.0), (110.0, 100.0), (80.0, 140.0))]
        add["add_outline"].publish(PolygonStamped(polygon=Polygon(points=corners)))
        outputs = until_there_are(6)
        rows = rows_of(outputs)
        np.testing.assert_allclose(rows["u"], [first["u"], first["u"], 150, 60, 110, 80], atol=1)
        assert rows["outline"].tolist() == [0, 0, 0, 1, 1, 1]
        distance_mm = 1000 * np.linalg.norm([rows[name][2] - rows[name][1] for name in "xyz"])
        assert outputs[MARKERS].markers[-1].text.startswith(f"{distance_mm:.1f}mm")
        assert pixels_of(outputs[PREVIEW])[100, 85].tolist() == [0, 255, 110]

        camera.send(moved, 5)
        assert np.array_equal(
            rows_of(node.until(lambda: POINTS in camera.outputs[5] and camera.outputs[5]))["id"], rows["id"]
        )
        cleared = clear.call_async(Trigger.Request())
        assert node.until(cleared.result).success
        until_there_are(0)
    assert "Traceback" not in node.log
