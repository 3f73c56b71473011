"""Stereo nodes under overload, failure and a stalled subscriber. measure_steadiness.py runs for longer."""

import re
import signal
import sys
from contextlib import ExitStack

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from harness import NODES, broken_frames
from samples import DVRK_RIG, MATCHES, SMALL_RIG, pixels_of, read_matches

from surgical_perception.ros.processes import node_command

DEPTH = "depth/image"
RESULTS = {"depth_node": DEPTH, "feature_node": MATCHES}

# The real node, whose models fail after doing their work on a frame with a pure blue corner.
FAILING_NODE = """
import sys
from surgical_perception.perception.checks.rig_check import RigChecker
from surgical_perception.ros.main import run_node
from surgical_perception.runtime import runner

def call(self, rig, eyes, *others, real=RigChecker.__call__):
    if eyes[0][0, 0].tolist() == [0, 0, 255]:
        raise RuntimeError("CUDA out of memory")
    if eyes[0][0, 0].tolist() == [0, 255, 0]:
        raise RuntimeError("an illegal memory access")
    return real(self, rig, eyes, *others)

RigChecker.__call__ = call
runner.is_fatal = lambda error: "illegal" in str(error)
run_node(sys.argv.pop(1))
"""


@pytest.fixture(scope="module")
def nodes(ros):
    """They start together, which is quicker."""
    parameters = {"device": "cpu", "diagnostics_period_s": 0.05}
    with ExitStack() as stack:
        nodes = {"second": stack.enter_context(ros.start("depth_node", "/second", mode="stereo"))}
        for name in NODES:
            small = {"working_px": 320} if name == "depth_node" else {}
            arguments = node_command(name, f"/steady_{name}", parameters | small)[3:]
            command = [sys.executable, "-c", FAILING_NODE, *arguments]
            nodes[name] = stack.enter_context(ros.start(name, f"/steady_{name}", command=command))
        yield {name: node.ready() for name, node in nodes.items()}


@pytest.fixture(params=NODES)
def node(nodes, request):
    return nodes[request.param]


@pytest.fixture
def camera(ros, node):
    with ros.camera(node, stereo=True) as camera:
        camera.calibrate(SMALL_RIG)
        yield camera
    assert "Traceback" not in node.log


@pytest.fixture
def pair(stereo_frame):
    return stereo_frame.image, stereo_frame.right


def answer(camera, pair, topic):
    """Unlike `exchange`, it sends the frame once, so that a lost output fails the test."""
    stamp = camera.send(pair)
    return camera.node.until(lambda: camera.outputs[stamp].pop(topic, None))


def drain(camera, pair, topic):
    """The status once nothing is on its way in or out."""
    camera.exchange(pair, topic)
    answer(camera, pair, topic)
    camera.node.status()  # which may have been made before that answer
    return camera.node.settled()


def test_failed_stereo_inference_is_reported_gives_nothing_stale_and_passes(camera, node, pair):
    topic = RESULTS[node.name]
    before = drain(camera, pair, topic)["dropped_inference"]
    good = answer(camera, pair, topic)
    marked = pair[0].copy()
    marked[0, 0] = 0, 0, 255
    failed = camera.send((marked, pair[1]))
    status = node.status(lambda status: status["dropped_inference"] == before + 1)
    assert status.level == DiagnosticStatus.ERROR and "CUDA out of memory" in status.message
    # With its lower half covered, the next frame's result cannot pass for the last.
    recovered = answer(camera, [view * (np.arange(256) < 128)[:, None, None] for view in pair], topic)
    assert not camera.outputs[failed]
    if topic == DEPTH:
        old, new = pixels_of(good), pixels_of(recovered)
        assert np.isfinite(old[160:]).mean() > 0.5 and np.isnan(new[160:]).all()
        assert np.nanmedian(np.abs(new / old - 1)) < 0.02
    else:
        old, new = read_matches(good), read_matches(recovered)
        assert len(new.id) > 30 and new.id.min() > old.id.max() and np.isnan(new.u_prev).all()
    node.status(lambda status: "inference" not in status.message)


def test_the_accounts_add_up_under_overload_with_restarts_and_broken_frames(ros, camera, node, pair):
    topic = RESULTS[node.name]
    before = drain(camera, pair, topic)
    earlier = {stamp for stamp, outputs in camera.outputs.items() if outputs}
    good, broken, frames = [], [], 0
    for cause, message in broken_frames():
        with ros.camera(node, stereo=True) as restarted:
            restarted.calibrate(SMALL_RIG)
            eyes = (restarted, restarted.right)
            node.until(lambda eyes=eyes: all(eye.images.get_subscription_count() for eye in eyes))
            dropped = node.settled()[f"dropped_{cause}"]
            # Frozen, the node finds the whole burst waiting, however fast this machine is.
            node.process.send_signal(signal.SIGSTOP)
            good += [restarted.send(pair) for _ in range(3)]
            broken += [restarted.send((pair[0], None)), restarted.send((message, pair[1]))]
            node.process.send_signal(signal.SIGCONT)
            frames += 5
            node.status(lambda status, cause=cause, dropped=dropped: status[f"dropped_{cause}"] > dropped)
    last = camera.send(pair)
    node.until(lambda: camera.outputs[last])
    after = node.status(
        lambda status: (
            status["frames_received"] > before["frames_received"] + frames and not status["frames_pending"]
        )
    )
    counted = {key: after[key] - before[key] for key in after.values if key.startswith(("frames", "dropped"))}
    got = {stamp for stamp, outputs in camera.outputs.items() if outputs} - earlier
    assert got <= {*good, last}
    assert counted["frames_received"] == frames + 1
    assert counted["frames_published"] == len(got)
    assert counted["dropped_superseded"] == len(good) + 1 - len(got) > 0
    assert counted["dropped_unpaired"] == len(broken) / 2
    assert counted["frames_dropped"] == frames + 1 - len(got)


@pytest.mark.parametrize("node", ["depth_node"], indirect=True)
def test_a_stalled_subscriber_costs_a_healthy_one_no_frame_and_catches_up(ros, camera, node, pair):
    large = [view.repeat(4, 0).repeat(4, 1) for view in pair]
    camera.calibrate(DVRK_RIG)
    with ros.bystander(f"{node.namespace}/{DEPTH}") as bystander:
        camera.exchange(large, DEPTH, until=lambda _: re.search(r"\d\.\d{9}", bystander.log))  # a stamp
        bystander.process.send_signal(signal.SIGSTOP)
        sizes = [len(answer(camera, large, DEPTH).data) for _ in range(30)]
        bystander.process.send_signal(signal.SIGCONT)
        newest = answer(camera, large, DEPTH).header.stamp
        bystander.logs(f"{newest.sec}.{newest.nanosec:09d}")
    assert sum(sizes) == 30 * 1300 * 1024 * 4 > 128 * 2**20  # the shared-memory segment


@pytest.mark.parametrize("node", ["depth_node"], indirect=True)
def test_two_rigs_side_by_side_keep_their_own_frames_and_scales(ros, nodes, camera, pair, stereo_frame):
    wide = SMALL_RIG.right.P.copy()
    wide[0, 3] *= 1.5
    with ros.camera(nodes["second"], stereo=True) as second:
        second.calibrate(SMALL_RIG)
        second.right.info.p = wide.ravel()
        second.frame_id = "second_scope"
        cameras = (camera, second)
        before = [drain(each, pair, DEPTH)["frames_received"] for each in cameras]
        stamp = second.send(pair, camera.send(pair))
        depths = [each.node.until(lambda each=each: each.outputs[stamp].get(DEPTH)) for each in cameras]
        answer(second, pair, DEPTH)
        second.node.status(lambda status: status["frames_received"] == before[1] + 2)
    assert camera.node.settled()["frames_received"] == before[0] + 1
    assert [depth.header.frame_id for depth in depths] == ["scope", "second_scope"]
    first_m, second_m = (np.nanmedian(pixels_of(depth)) for depth in depths)
    assert first_m == pytest.approx(np.median(stereo_frame.depth_m), rel=0.1)
    assert second_m == pytest.approx(1.5 * first_m, rel=0.02)


@pytest.mark.parametrize("node", ["feature_node"], indirect=True)
def test_a_fatal_device_error_ends_the_node(camera, node, pair):
    """It comes last, since the others share that node."""
    camera.exchange(pair, MATCHES)
    marked = pair[0].copy()
    marked[0, 0] = 0, 255, 0
    camera.send((marked, pair[1]))
    assert node.exit_status() == 1 and "feature_node: error: the GPU has failed" in node.log
