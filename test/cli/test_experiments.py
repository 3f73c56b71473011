import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from command import run, run_process
from data_trees import write_calibration
from typer.main import get_command

from surgical_perception import MonoDepth, UserError
from surgical_perception.cli.main import app
from surgical_perception.evaluation.data_sets import hamlyn_frames, scared_split
from surgical_perception.evaluation.depth import score_depth
from surgical_perception.resources import share_path
from surgical_perception.runtime.weights import load_depth_weights, save_depth_weights, shipped_depth_weights
from surgical_perception.sources import open_source
from surgical_perception.sources.images import write_image
from surgical_perception.sources.rendered import RenderedSource


def log_of(folder):
    return [json.loads(line) for line in (folder / "log.jsonl").read_text().splitlines()]


@pytest.fixture(scope="module")
def splits(tmp_path_factory):
    folder = tmp_path_factory.mktemp("splits")
    (folder / "train_files.txt").write_text("dataset1/keyframe1\t1\tl\ndataset1/keyframe1 2\tl")
    (folder / "val_files.txt").write_text("dataset8/keyframe1 2 l")
    (folder / "test_files.txt").write_bytes(
        b"\xef\xbb\xbfdataset8/keyframe1 1 l\r\n\r\ndataset1/keyframe1  3\tl"
    )
    return folder


def options_of(config):
    command = get_command(app).commands["train"].commands["depth"]
    return command.make_context("depth", ["out", "--config", str(config), "--batch", "2"]).params


def test_every_row_of_the_papers_tables_has_a_config():
    rows = [
        options_of(path.stem.removeprefix("train_")) for path in share_path("config").glob("train_paper*")
    ]
    supervised = {(row["size"], row["rank"]) for row in rows if not row["self_supervised"]}
    assert supervised == {("base", rank) for rank in (0, 1, 4, 8, 16)} | {
        (size, 4) for size in ("small", "large", "giant")
    }
    assert {(row["self_supervised"], row["learning_rate"]) for row in rows} == {(False, 1e-5), (True, 1e-4)}
    assert {(row["epochs"], row["batch"], row["normalise_taps"]) for row in rows} == {(50, 2, False)}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("extends: paper\nlearningrate: 1e-3\n", "unknown key 'learningrate'"),
        ("rank: 4\nrank: 8", "rank is given twice"),
        ("batch-size: 4\nbatch_size: 8", "batch_size is given twice"),
        ("a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "aliases"),
    ],
    ids=["misspelt", "twice", "spelled twice", "aliases"],
)
def test_a_faulty_config_is_refused(tmp_path, text, words):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(UserError, match=words):
        options_of(tmp_path / "mine.yaml")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_config_is_read_as_windows_saves_it(tmp_path, encoding):
    (tmp_path / "mine.yaml").write_text("# Zo\u00eb's\nrank: 8\n", encoding, newline="\r\n")
    assert options_of(tmp_path / "mine.yaml")["rank"] == 8


def test_a_config_may_be_copied_from_a_web_page(tmp_path):
    (tmp_path / "mine.yaml").write_text("rank:\u00a08\nsize: base\n", "utf-8")
    assert options_of(tmp_path / "mine.yaml")["rank"] == 8


def test_the_real_split_lists_have_the_papers_sizes(data, tmp_path):
    for dataset in range(1, 10):
        for keyframe in range(dataset < 8, 5):
            (tmp_path / f"dataset_{dataset}/keyframe_{keyframe}").mkdir(parents=True)
    lists = [scared_split(tmp_path, data / "scared", name) for name in ("train", "val", "test")]
    assert [sum(map(len, split.values())) for split in lists] == [15351, 1705, 551]
    assert {folder.name for folder in lists[0] if folder.parent.name == "dataset_9"} == {
        f"keyframe_{n}" for n in range(4)
    }


def test_the_protocols_score_the_right_frames_and_leave_out_what_was_trained_on(
    scared_root, scared_truth, hamlyn_root, splits, tmp_path
):
    info, tensors = load_depth_weights(shipped_depth_weights())
    save_depth_weights(tmp_path / "w.safetensors", replace(info, sequences=("Hamlyn 1",)), tensors)
    where = ("--scared", scared_root, "--splits", splits, "--hamlyn", hamlyn_root)
    table = run(
        "evaluate", "depth", *where, "--weights", tmp_path / "w.safetensors", "--json", tmp_path / "s.json"
    )
    saved = json.loads((tmp_path / "s.json").read_text())
    assert "published: Surgical-DINO " in table and "trained on them: Hamlyn 1" in table
    assert saved["left_out"] == ["Hamlyn 1"] and saved["scores"]["Hamlyn"]["frames"] == 2
    assert next(hamlyn_frames(hamlyn_root / "rectified14")).depth_m.shape == (288, 410)

    truths = [
        scared_truth["dataset_8/keyframe_0"][0].depth_m,
        scared_truth["dataset_1/keyframe_1"][2].depth_m,
    ]
    known = [truth[truth < 0.15] for truth in truths]
    flat = np.mean([np.mean(np.abs(np.median(z) / z - 1)) for z in known])
    assert saved["scores"]["SCARED"]["flat_plane"]["abs_rel"] == pytest.approx(flat, rel=1e-4)
    assert saved["scores"]["SCARED"]["model"]["abs_rel"] < 0.6 * flat


def test_stereo_is_scored_on_scareds_keyframes_and_on_serv_ct(scared_root, serv_ct_root, tmp_path):
    sources = (scared_root / "dataset_1/keyframe_5", serv_ct_root / "Experiment_1")
    run("evaluate", "stereo", *sources, "--json", tmp_path / "s.json")
    rows = [row for row in json.loads((tmp_path / "s.json").read_text()) if row["method"] == "ours"]
    assert [row["source"] for row in rows] == ["keyframe_5"] * 3 + ["Experiment_1"] * 3
    assert max(row["median_mm"] for row in rows if row["condition"] == "clean") < 0.7


def test_two_processes_train_on_scared_to_the_same_loss_as_one(scared_root, splits, tmp_path):
    options = ("--config", "paper_small", "--scared", scared_root, "--splits", splits, "--device", "cpu")
    options += ("--epochs", 8, "--batch", 2, "--learning-rate", 1e-3)
    torchrun = ("-m", "torch.distributed.run", "--nproc-per-node", "2")
    torchrun += ("--master-addr", "127.0.0.1", "--master-port", "29641")
    run("train", "depth", tmp_path / "one", *options)
    run_process("train", "depth", tmp_path / "two", *options, launcher=torchrun)
    one, two = ([entry["loss"] for entry in log_of(tmp_path / name)] for name in ("one", "two"))
    assert len(one) == 8 and one[-1] < 0.9 * one[0]
    assert two == pytest.approx(one, rel=0.03)
    info = MonoDepth(weights=tmp_path / "two/last.safetensors").info
    assert (info.sequences, info.metric_camera) == (("SCARED dataset_1/keyframe_1",), None)


@pytest.mark.parametrize("config", ["paper_self_supervised", "paper_head_only"])
def test_the_other_kinds_of_row_run_and_typed_steps_win_over_their_epochs(
    config, scared_root, splits, tmp_path
):
    options = ("--scared", scared_root, "--splits", splits, "--size", "small", "--steps", 2, "--batch", 1)
    run("train", "depth", tmp_path, "--config", config, *options)
    info, tensors = load_depth_weights(tmp_path / "last.safetensors")
    assert ("self-supervised" in info.training_data) == any("lora" in name for name in tensors)
    assert info.error.abs_rel == log_of(tmp_path)[-1]["SCARED validation"]
    assert log_of(tmp_path)[-1]["step"] == 2


def test_self_supervision_soon_beats_a_flat_plane_from_an_untrained_head(tmp_path):
    source = RenderedSource(width=320, height=256, frame_count=10)
    for frame in source:
        write_image(tmp_path / f"video/{frame.name}.png", frame.image)
    write_calibration(tmp_path / "video/left.yaml", source.calibration)
    run("train", "depth", tmp_path, "--video", tmp_path / "video", "--steps", 100, "--batch", 1)
    model = MonoDepth(weights=tmp_path / "last.safetensors")
    score = score_depth(lambda image: model(image).depth, source)
    assert score.model.abs_rel < 0.7 * score.flat_plane.abs_rel


def test_a_stereo_recording_teaches_metres_for_its_camera_alone(tmp_path):
    # With twice the baseline on file, the same images show a scene twice as large: beyond the paper's bins.
    source = RenderedSource(width=320, height=256, frame_count=6, stereo=True)
    frames, rig = list(source), source.rig
    (tmp_path / "rig").mkdir()
    write_calibration(tmp_path / "rig/left.yaml", rig.left)
    write_calibration(tmp_path / "rig/right.yaml", replace(rig.right, P=rig.right.P * [1, 1, 1, 2]))
    for frame in frames:
        write_image(tmp_path / f"rig/left/{frame.name}.png", frame.image)
        write_image(tmp_path / f"rig/right/{frame.name}.png", frame.right)
    training = ("train", "depth", tmp_path / "run", "--stereo", tmp_path / "rig", "--steps", 40, "--batch", 2)
    run(*training)

    model = MonoDepth(open_source(tmp_path / "rig").calibration, weights=tmp_path / "run/last.safetensors")
    result = model(frames[-1].image)
    error = np.nanmean(np.abs(result.depth / (2 * frames[-1].depth_m) - 1))
    assert result.is_metric and error < 0.06
    assert model.info.network.max_depth_m > 2 * frames[0].depth_m.max()
    assert model.info.error.frames == 2 and model.info.error.unscaled_abs_rel == pytest.approx(
        error, abs=0.02
    )
    model.calibration = None
    assert not model(frames[-1].image).is_metric

    # A change of 1% shows only in the checkpoint; one of 10% in the weights too, as an older run needs.
    for baseline, file in ((2.02, "checkpoint.pt"), (2.2, "last.safetensors")):
        write_calibration(
            tmp_path / "rig/right.yaml", replace(rig.right, P=rig.right.P * [1, 1, 1, baseline])
        )
        message = run(*training, status=1)
        assert "another calibration" in message and file in message

    for eye, other in (("left", "right"), ("right", "left")):
        shutil.copytree(tmp_path / "rig" / eye, tmp_path / "swapped" / other)
    swapped = ("--stereo", tmp_path / "swapped", "--calibration", tmp_path / "rig")
    assert (
        "swapped"
        in run("train", "depth", tmp_path / "other", *swapped, status=1).rpartition("cannot teach")[2]
    )


def test_the_authors_checkpoint_is_imported_and_cannot_run_code(tmp_path):
    generator = torch.Generator().manual_seed(0)
    theirs = {
        "conv_depth.weight": torch.randn(256, 8 * 768, 1, 1, generator=generator),
        "conv_depth.bias": torch.ones(256),
    }
    for index in range(24):
        theirs[f"w_a_{index:03d}"] = torch.nn.Parameter(torch.full((4, 768), float(index)))
        theirs[f"w_b_{index:03d}"] = torch.nn.Parameter(torch.full((768, 4), -float(index)))
    torch.save(theirs, tmp_path / "theirs.pth")
    run("train", "import", tmp_path / "theirs.pth", tmp_path / "ours.safetensors")
    info, ours = load_depth_weights(tmp_path / "ours.safetensors")
    assert (info.backbone, info.network.rank, info.network.max_depth_m) == ("facebook/dinov2-base", 4, 0.15)
    assert ours["encoder.blocks.5.lora.q.a"].mean() == 10 and ours["encoder.blocks.5.lora.v.b"].mean() == -11
    assert torch.equal(ours["head.weight"], theirs["conv_depth.weight"][..., 0, 0])

    class Touch:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    torch.save({**theirs, "w_a_000": Touch()}, tmp_path / "odd.pth")
    assert "not a Surgical-DINO checkpoint" in run(
        "train", "import", tmp_path / "odd.pth", tmp_path / "x", status=1
    )
    assert not (tmp_path / "ran").exists()
