"""Nodes as child processes that talk only to this machine, for the demo, tests and benchmarks."""

import json
import os
import random
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from surgical_perception.errors import UserError
from surgical_perception.ros.parameters import Value

# Their ports are clear of Linux's ephemeral range, and labs rarely choose them.
_SPARE_DOMAINS = range(215, 233)
_STOP_LIMIT_S = 15
_ZENOH_ROUTER = ("localhost", 7447)  # where rmw_zenoh looks, unless one of these variables says otherwise
_ZENOH_VARIABLES = ("ZENOH_SESSION_CONFIG_URI", "ZENOH_CONFIG_OVERRIDE")


def confine_to_loopback() -> None:
    """Keeps this process and its children off the lab's network and out of its ROS domain."""
    for name in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER"):
        os.environ.pop(name, None)
    domains = [str(domain) for domain in _SPARE_DOMAINS if str(domain) != os.environ.get("ROS_DOMAIN_ID")]
    os.environ["ROS_DOMAIN_ID"] = random.SystemRandom().choice(domains)
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"


def require_router(middleware: str) -> None:
    """Under rmw_zenoh, nodes without a router run on and never find each other."""
    if middleware != "rmw_zenoh_cpp" or any(os.environ.get(name) for name in _ZENOH_VARIABLES):
        return
    try:
        socket.create_connection(_ZENOH_ROUTER, timeout=2).close()
    except OSError as error:
        raise UserError(
            "rmw_zenoh needs a router, and none runs on this machine; start "
            "`ros2 run rmw_zenoh_cpp rmw_zenohd`, or set RMW_IMPLEMENTATION=rmw_fastrtps_cpp"
        ) from error


def node_command(
    name: str, namespace: str, parameters: Mapping[str, Value], ros_arguments: Sequence[str] = ()
) -> list[str]:
    command = [
        sys.executable,
        "-m",
        "surgical_perception.ros",
        name,
        "--ros-args",
        "-r",
        f"__ns:={namespace}",
    ]
    for key, value in parameters.items():
        # ROS reads the value as YAML, in which JSON keeps a file named 123 a string.
        command += ["-p", f"{key}:={json.dumps(value, ensure_ascii=False)}"]
    return [*command, *ros_arguments]


@contextmanager
def running(command: Sequence[str], **popen_options: Any) -> Iterator[subprocess.Popen[Any]]:
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, **popen_options)
    try:
        yield process
    finally:
        end(process)


def end(process: subprocess.Popen[Any]) -> None:
    process.terminate()
    try:
        process.wait(_STOP_LIMIT_S)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
