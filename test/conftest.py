import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from surgical_perception.runtime.threads import spin_briefly

spin_briefly()

# The same examples on every run, and no deadline on a busy machine.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests share fixtures, and the ROS tests share nodes, so each group stays in one process."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group("ros" if item.path.parent.name == "ros" else item.path.stem))


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """No test writes compiled code to the user's cache. Downloaded models stay where they are."""
    users_cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", os.environ.get("HF_HOME") or str(users_cache / "huggingface"))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def data():
    """The folder of real endoscopic data."""
    folder = os.environ.get("SURGICAL_PERCEPTION_DATA")
    if not folder:
        pytest.skip("SURGICAL_PERCEPTION_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session", params=["cpu", pytest.param("cuda:0", marks=pytest.mark.gpu)])
def device(request):
    import torch

    return torch.device(request.param)


@pytest.fixture(scope="session")
def checkout():
    return Path(__file__).parents[1]


@pytest.fixture(scope="session")
def installed(checkout, tmp_path_factory):
    """The prefix and the site-packages of a copy that pip has installed outside the checkout."""
    folder = tmp_path_factory.mktemp("installed")
    source, prefix = folder / "source", folder / "prefix"
    shutil.copytree(
        checkout, source, symlinks=True, ignore=shutil.ignore_patterns(".*", "runs", "build", "*.egg-info")
    )
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-build-isolation", "--no-index"]
    subprocess.run([*pip, "--ignore-installed", "--prefix", prefix, source], check=True)
    return prefix, next(prefix.glob("lib/*/site-packages"))


@pytest.fixture(scope="session")
def scared_truth(tmp_path_factory):
    """The rendered frames behind `scared_root`, by folder."""
    from data_trees import write_scared

    return write_scared(tmp_path_factory.getbasetemp() / "scared")


@pytest.fixture(scope="session")
def scared_root(scared_truth, tmp_path_factory):
    """dataset_1/keyframe_1 (3 frames), dataset_1/keyframe_5 (still), dataset_8/keyframe_0 (2; no still)
    and dataset_9/keyframe_0 (2; video only)."""
    return tmp_path_factory.getbasetemp() / "scared"


@pytest.fixture(scope="session")
def hamlyn_truth(tmp_path_factory):
    """The rendered frames behind `hamlyn_root`, by folder."""
    from data_trees import write_hamlyn

    return write_hamlyn(tmp_path_factory.getbasetemp() / "hamlyn")


@pytest.fixture(scope="session")
def hamlyn_root(hamlyn_truth, tmp_path_factory):
    """rectified01 and rectified14, of 2 frames each."""
    return tmp_path_factory.getbasetemp() / "hamlyn"


@pytest.fixture(scope="session")
def serv_ct_truth(tmp_path_factory):
    """The rendered frames behind `serv_ct_root`, by folder."""
    from data_trees import write_serv_ct

    return write_serv_ct(tmp_path_factory.getbasetemp() / "serv_ct")


@pytest.fixture(scope="session")
def serv_ct_root(serv_ct_truth, tmp_path_factory):
    """Experiment_1 (2 pairs) and Experiment_2 (1)."""
    return tmp_path_factory.getbasetemp() / "serv_ct"


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")
