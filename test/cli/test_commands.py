import json
import re
import subprocess
import sys

import cv2
import numpy as np
import pytest
from command import run, run_process

from surgical_perception import MonoDepth
from surgical_perception.resources import share_path
from surgical_perception.runtime.weights import shipped_depth_weights
from surgical_perception.sources.images import write_image
from surgical_perception.sources.rendered import RenderedSource


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("frames")
    for frame in RenderedSource(width=160, height=128, frame_count=3):
        write_image(folder / f"{frame.name}.png", frame.image)
    return folder


def test_help_and_the_sources_do_not_load_torch():
    modules = "surgical_perception.cli.main, surgical_perception.sources.truth"
    code = f"import sys, {modules}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_bad_input_ends_the_process_with_one_line(tmp_path):
    message = run_process("convert", tmp_path / "absent", tmp_path / "bag", status=1)
    assert re.fullmatch(r"error: the source .* does not exist; .*\n", message)


def test_a_pipeline_on_the_cpu_does_not_load_torch_s_compiler():
    code = "import sys, surgical_perception as s; s.Pipeline(device='cpu'); sys.exit('sympy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_depth_writes_what_python_gives_and_never_overwrites(folder, tmp_path):
    assert "not metres" in run("depth", folder, "--out", tmp_path, "--depth-only")
    expected = MonoDepth()(cv2.imread(str(folder / "000002.png"))[..., ::-1]).depth
    np.testing.assert_allclose(np.load(tmp_path / "relative_depth/000002.npy"), expected, rtol=1e-3)
    video = cv2.VideoCapture(str(tmp_path / "preview.mp4"))
    assert video.get(cv2.CAP_PROP_FRAME_COUNT) == 3
    assert np.abs(video.read()[1][:, :160].astype(int) - cv2.imread(str(folder / "000000.png"))).mean() < 6

    assert "is not an empty folder" in run("depth", folder, "--out", tmp_path, status=1)


def test_training_learns_and_its_weights_load(folder, tmp_path):
    options = ("--scenes", 4, "--steps", 16, "--batch", 3, "--rank", 2, "--teacher", shipped_depth_weights())
    run("train", "depth", tmp_path, "--stills", folder, *options)
    log = [json.loads(line) for line in (tmp_path / "log.jsonl").read_text().splitlines()]
    assert log[-1]["loss"] < 0.8 * log[0]["loss"]
    assert cv2.imread(str(tmp_path / "validation_000016.png")).std() > 10
    info = MonoDepth(weights=tmp_path / "last.safetensors").info
    assert (info.network.rank, info.metric_camera) == (2, None)
    assert info.training_data.startswith("4 rendered scenes; textures and model-labelled frames")


def test_evaluate_scores_a_perfect_estimate_as_perfect(folder, tmp_path):
    image = cv2.imread(str(folder / "000000.png"))
    cv2.imwrite(str(tmp_path / "color.png"), image)
    depth = np.nan_to_num(MonoDepth()(image[..., ::-1]).depth)
    cv2.imwrite(str(tmp_path / "depth.png"), (depth * 128e3).astype(np.uint16))
    row = run("evaluate", "depth", tmp_path).splitlines()[-1].split()
    assert row[1:3] == ["1", "0.000"]


def test_match_saves_a_table_and_a_picture(folder, tmp_path):
    a = cv2.imread(str(folder / "000000.png"))
    cv2.imwrite(str(tmp_path / "b.png"), np.roll(a, (3, 7), (0, 1)))
    run("match", folder / "000000.png", tmp_path / "b.png", "--out", tmp_path / "m.png", "--max-matches", 50)
    table = np.genfromtxt(tmp_path / "m.csv", delimiter=",", names=True)
    assert len(table) == 50
    assert np.median([table["x_b"] - table["x_a"], table["y_b"] - table["y_a"]], axis=1) == pytest.approx(
        [7, 3], abs=0.1
    )
    assert cv2.imread(str(tmp_path / "m.png")).shape == (128, 320, 3)
    assert "exists" in run(
        "match", tmp_path / "b.png", tmp_path / "b.png", "--out", tmp_path / "b.png", status=1
    )


def test_a_matcher_trained_further_is_scored_beside_its_peers(folder, tmp_path):
    options = ("--scenes", 2, "--steps", 2, "--batch", 4, "--learning-rate", 1e-5)
    run(
        "train",
        "matcher",
        tmp_path,
        "--stills",
        folder,
        "--start-from",
        share_path("models", "cmmcan.safetensors"),
        *options,
    )
    table = run(
        "evaluate", "matcher", "--stills", folder, "--warps", 1, "--weights", tmp_path / "last.safetensors"
    )
    means = {name: float(auc) for name, auc in map(str.split, table.splitlines()[-5:])}
    assert means.pop("ours") > max(0.8, *means.values())


def test_evaluate_stereo_scores_every_method_in_every_condition():
    rows = re.findall(
        r"(ours|SGBM|DIS) +[\d.]+ +([\d.]+)", run("evaluate", "stereo", "rendered", "--scenes", 1)
    )
    ours, sgbm, _ = np.array([bad for _, bad in rows], float).reshape(3, 3).T
    assert ours[1] < 0.2 < 0.5 < sgbm[1]
