"""The installed package, and the reference page that must match the code."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from surgical_perception.resources import share_path
from surgical_perception.ros import parameters
from surgical_perception.ros.main import NODES


def test_an_install_has_the_nodes_and_finds_its_own_files(installed):
    prefix, site_packages = installed
    code = "from surgical_perception.resources import share_path; print(share_path('models'))"
    options = {"cwd": prefix, "env": {**os.environ, "PYTHONPATH": str(site_packages)}, "text": True}
    models = Path(subprocess.check_output([sys.executable, "-c", code], **options).strip())
    assert models == prefix / "share/surgical_perception/models"
    for folder, pattern in (("models", "*.safetensors"), ("launch", "*.py"), ("config", "*")):
        shipped = {path.name for path in (models.parent / folder).glob(pattern)}
        assert shipped and shipped == {path.name for path in share_path(folder).glob(pattern)}
    assert (prefix / "share/ament_index/resource_index/packages/surgical_perception").is_file()
    assert all(shutil.which(name, path=prefix / "lib/surgical_perception") for name in NODES)
    assert "demo" in subprocess.check_output([prefix / "bin/surgical-perception", "--help"], **options)


def test_the_reference_names_the_parameters_that_change_at_run_time(checkout):
    sentence = re.search(r"^.* can be changed while", (checkout / "docs/nodes.md").read_text(), re.M)[0]
    nodes = (parameters.PerceptionParameters, parameters.ReplayParameters)
    live = {name for node in nodes for name, spec in node.specs().items() if spec.live}
    assert set(re.findall(r"`(\w+)`", sentence)) == live


def row(name, spec):
    default = spec.default_text or '""'
    return f"| `{name}` | `{default}` | {spec.allowed} | {spec.description} |"


def test_the_reference_lists_every_parameter_as_declared(checkout):
    page = (checkout / "docs/nodes.md").read_text()
    documented = {
        line
        for line in page.splitlines()
        if line.startswith("| `") and "` | `" in line and line.count("|") == 5
    }
    groups = (
        parameters.DepthParameters.specs(),
        parameters.FeatureParameters.specs(),
        parameters.ReplayParameters.specs(),
        parameters.LAUNCH_ARGUMENTS,
    )
    assert documented == {row(name, spec) for specs in groups for name, spec in specs.items()}
