"""The demo and the benchmark say why their nodes cannot find each other."""

import socket
import sys
from contextlib import ExitStack

import pytest

from surgical_perception.errors import UserError
from surgical_perception.ros import processes, watching


@pytest.fixture
def router(monkeypatch):
    """A port for rmw_zenoh's router, on which nothing listens yet."""
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        monkeypatch.setattr(processes, "_ZENOH_ROUTER", port.getsockname())
        for name in ("ZENOH_SESSION_CONFIG_URI", "ZENOH_CONFIG_OVERRIDE"):
            monkeypatch.delenv(name, raising=False)
        yield port


def test_zenoh_is_refused_until_it_has_a_router(monkeypatch, router):
    monkeypatch.setattr(watching, "get_rmw_implementation_identifier", lambda: "rmw_zenoh_cpp")
    with pytest.raises(UserError, match=r"needs a router.*rmw_zenohd"), watching.watching():
        pass
    router.listen()
    processes.require_router("rmw_zenoh_cpp")


def test_no_router_is_asked_of_dds_or_of_a_labs_own_zenoh_settings(monkeypatch, router):
    processes.require_router("rmw_fastrtps_cpp")
    monkeypatch.setenv("ZENOH_CONFIG_OVERRIDE", "scouting/multicast/enabled=true")
    processes.require_router("rmw_zenoh_cpp")


def test_only_nodes_that_are_never_found_end_the_wait(ros, monkeypatch):
    with ExitStack() as stack:
        watcher = watching.Watcher(stack)
        watcher.start([sys.executable, "-c", "import signal; signal.pause()"])
        monkeypatch.setattr(watching, "_DISCOVERY_PATIENCE_S", 0)
        with pytest.raises(UserError, match=r"found none in 0 s; start its router"):
            watcher.spin_until(iter([False, True]).__next__)

        stack.callback(watching.Node("slow", namespace=watcher.get_namespace()).destroy_node)
        ros.spin_until(lambda: "slow" in watcher.get_node_names())
        watcher.spin_until(iter([False, True]).__next__)
