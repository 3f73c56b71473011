"""Makes 0.1.0.tar.xz: bags, weights and checkpoints, written by that release's own code.

git worktree add ../release 784c8cb
PYTHONPATH=../release python test/releases/make_0_1_0.py

Each tensor holds a pattern that follows from its name, so that the files compress to almost nothing.
"""

import os
import tarfile
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from patterns import RUNS, pattern

from surgical_perception.cli.main import app
from surgical_perception.runtime.weights import load_depth_network
from surgical_perception.sources.bag_writer import new_bag
from surgical_perception.sources.images import write_image
from surgical_perception.sources.rendered import RenderedSource
from surgical_perception.training import loop

ARCHIVE = Path(__file__).resolve().with_name("0.1.0.tar.xz")


def command(line):
    app(line.split(), standalone_mode=False)


def write_bags():
    source = RenderedSource(width=128, height=96, stereo=True)
    frame = next(iter(source))
    frame = replace(frame, depth_m=frame.depth_m.round(4))
    for storage in ("sqlite3", "mcap"):
        with new_bag(Path(storage), True, storage) as bag:
            for index in range(3):
                bag.write(replace(frame, time_s=index / 25), source.cameras_of(frame, True))
    write_image("stills/0.png", frame.image)
    return frame, source.rig


def write_runs():
    validate, step = loop._validate, torch.optim.AdamW.step

    def step_to_pattern(optimiser):
        step(optimiser)
        for state in optimiser.state.values():
            for name in ("exp_avg", "exp_avg_sq"):
                state[name].copy_(pattern(name, state[name]).abs())

    def validate_pattern(task, *arguments):
        for name, tensor in task.state().items():
            tensor.detach().copy_(pattern(name, tensor))
        return validate(task, *arguments)

    loop._validate, torch.optim.AdamW.step = validate_pattern, step_to_pattern
    for run in RUNS.values():
        command(f"{run} --steps 1")
    for file in [*Path().glob("*/validation_*"), *Path().glob("*/best.safetensors")]:
        file.unlink()


with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    frame, rig = write_bags()
    write_runs()
    image = torch.from_numpy(frame.image).permute(2, 0, 1)[None] / 255
    network, _ = load_depth_network("depth/last.safetensors")
    depth = network(torch.nn.functional.interpolate(image, 224)).detach().numpy()
    truth = {name: getattr(frame, name) for name in ("image", "right", "depth_m", "pose")}
    np.savez("expected.npz", network_depth=depth, P=[rig.left.P, rig.right.P], **truth)
    with tarfile.open(ARCHIVE, "w:xz", preset=9) as archive:
        for name in sorted(os.listdir()):
            archive.add(name)
