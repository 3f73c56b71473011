import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from rcl_interfaces.srv import DescribeParameters
from samples import (
    COLOR,
    DEPTH,
    DISTORTED,
    INFO,
    PINHOLE,
    POINTS,
    PREVIEW,
    assert_depth,
    pixels_of,
    read_cloud,
)

from surgical_perception import MonoDepth
from surgical_perception.pictures import colorize_depth
from surgical_perception.ros.parameters import DepthParameters


def test_every_output_belongs_to_the_rectified_frame(camera, scene, depth_of):
    camera.calibrate(DISTORTED)
    outputs = camera.exchange(
        scene, DEPTH, COLOR, INFO, POINTS, PREVIEW, until=lambda outputs: outputs[INFO].k[0] == 260
    )
    expected = depth_of(scene, DISTORTED)
    assert not np.array_equal(expected.image, scene)
    assert_depth(outputs[DEPTH], expected.depth)
    assert np.array_equal(pixels_of(outputs[COLOR]), expected.image)
    depth = pixels_of(outputs[DEPTH])
    assert np.array_equal(pixels_of(outputs[PREVIEW]), colorize_depth(depth))

    info = outputs[INFO]
    assert (info.width, info.height, any(info.d)) == (320, 256, False)
    assert (info.k.tolist(), info.p.tolist()) == (PINHOLE.K.ravel().tolist(), PINHOLE.P.ravel().tolist())

    x, y, z, rgb = read_cloud(outputs[POINTS])
    v, u = np.mgrid[:256:4, :320:4]
    np.testing.assert_array_equal(z, depth[v, u])
    np.testing.assert_allclose(x, (u - 150) / 260 * z, atol=1e-7)
    np.testing.assert_allclose(y, (v - 130) / 250 * z, atol=1e-7)
    assert np.array_equal(rgb, expected.image[v, u])

    headers = {(m.header.stamp.sec, m.header.stamp.nanosec, m.header.frame_id) for m in outputs.values()}
    assert [header[1:] for header in headers] == [(7, "scope")]


def test_relative_depth_never_goes_on_the_metric_topics(camera, scene):
    camera.calibrate(PINHOLE)
    camera.subscribe("depth/image", "depth/points")
    status = camera.until_status(scene, lambda status: "subscribe to relative_depth/" in status.message)
    assert (status.level, status.values["output"]) == (DiagnosticStatus.WARN, "relative_depth")
    camera.exchange(scene, DEPTH, POINTS)
    assert {topic for outputs in camera.outputs.values() for topic in outputs} <= {DEPTH, POINTS}


def test_a_subscriber_to_a_stereo_output_is_told_the_mode(camera, scene):
    camera.subscribe("depth/filled", DEPTH)
    status = camera.until_status(scene, lambda status: "nothing comes on depth/filled" in status.message)
    assert "needs mode:=stereo" in status.message


def test_a_frame_with_no_id_gets_one_from_the_namespace(camera, scene):
    camera.frame_id = ""
    assert camera.exchange(scene, DEPTH)[DEPTH].header.frame_id == "rig_left_optical_frame"


def test_a_right_eye_is_described_in_its_own_frame(camera, scene):
    camera.calibrate(PINHOLE).p[[0, 3]] = 271, -1.2
    info = camera.exchange(scene, INFO, until=lambda outputs: outputs[INFO].p[0] == 271)[INFO]
    assert info.p[3] == 0


def test_without_subscribers_frames_are_idle_but_still_checked(camera, scene):
    before = camera.node.status(lambda status: status["frames_pending"] == 0 and not status["output_hz"])
    camera.calibrate(PINHOLE).width = 321
    status = camera.until_status(scene, lambda status: "is for 321x256" in status.message)
    assert status["frames_idle"] > before["frames_idle"]
    assert status["frames_published"] == before["frames_published"]


@pytest.mark.parametrize("level", [0, 255, 60], ids=["black", "white", "covered"])
def test_a_blind_lens_gives_no_depth(camera, level):
    noise = np.random.default_rng(0).normal(0, 1, (256, 320, 3))
    outputs = camera.exchange((level + noise).clip(0, 255).astype(np.uint8), DEPTH, PREVIEW)
    assert np.isnan(pixels_of(outputs[DEPTH])).all()
    assert not pixels_of(outputs[PREVIEW]).any()


def test_the_border_gives_no_depth(camera, scene):
    camera.calibrate(PINHOLE)
    radius = np.hypot(*np.ogrid[-128:128, -160:160])
    image = scene * (radius < 120)[..., None]
    depth = pixels_of(camera.exchange(image, DEPTH, INFO)[DEPTH])
    assert np.isnan(depth[radius > 121]).all()
    assert np.isfinite(depth[radius < 100]).all()


def test_full_hd_with_every_output(camera, scene):
    camera.calibrate(PINHOLE.pinhole(1920, 1024, 1500, 1500, 960, 512)).d[0] = -0.1
    outputs = camera.exchange(scene.repeat(4, 0).repeat(6, 1), DEPTH, COLOR, INFO, POINTS, PREVIEW)
    assert pixels_of(outputs[DEPTH]).shape == (1024, 1920)


def test_parameters_describe_themselves(ros, depth_node):
    specs = DepthParameters.specs()
    client = ros.create_client(DescribeParameters, "/rig/left/depth_node/describe_parameters")
    depth_node.until(client.service_is_ready)
    answer = client.call_async(DescribeParameters.Request(names=list(specs)))
    depth_node.until(answer.done)
    descriptors = {descriptor.name: descriptor for descriptor in answer.result().descriptors}
    assert {name: d.description for name, d in descriptors.items()} == {
        n: s.description for n, s in specs.items()
    }
    assert descriptors["cloud_stride"].integer_range[0].to_value == 64
    assert {name for name, d in descriptors.items() if not d.read_only} == {n for n in specs if specs[n].live}


def test_mono_px_sets_the_size_that_the_network_sees(ros, scene, depth_of):
    with ros.start("depth_node", "/small", mono_px=112) as node, ros.camera(node.ready()) as camera:
        depth = camera.exchange(scene, DEPTH)[DEPTH]
    assert_depth(depth, MonoDepth(mono_px=112, device="cpu").alone(scene))
    with pytest.raises(AssertionError):
        assert_depth(depth, depth_of(scene, None).depth)
