"""`surgical-perception evaluate stereo`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from surgical_perception.cli.options import Backbone, Device, Weights, WorkingPx
from surgical_perception.errors import UserError


def stereo(
    sources: Annotated[list[Path], Argument(help="Calibrated stereo folders, or 'rendered'.")],
    scenes: Annotated[int, Option(min=1, help="How many scenes 'rendered' stands for.")] = 16,
    picture: Annotated[Path | None, Option(help="Save each source's first image and disparities.")] = None,
    working_px: WorkingPx = 640,
    weights: Weights = None,
    backbone: Backbone = None,
    device: Device = "auto",
) -> None:
    """Score stereo depth beside OpenCV's SGBM and DIS; where there is truth, also misaligned and noisy.

    Example: surgical-perception evaluate stereo rendered my_stereo_pairs --picture stereo.png
    """
    import cv2
    import numpy as np

    from surgical_perception import StereoDepth
    from surgical_perception.camera.rectify import rectified_image
    from surgical_perception.cli.display import print_means, track
    from surgical_perception.evaluation import stereo
    from surgical_perception.evaluation.reference_depth import CT_SURFACE, ct_depth
    from surgical_perception.pictures import colorize_depth, depth_limits, side_by_side
    from surgical_perception.sources import Source, open_source
    from surgical_perception.sources.images import write_image
    from surgical_perception.sources.rendered import RenderedSource

    model, pictures = None, {}
    scores: dict[tuple[object, ...], list[stereo.StereoScore]] = {}
    for path in sources:
        parts: list[Source] = [open_source(path, stereo=True)]
        if str(path) == "rendered":
            parts = [RenderedSource(1000 + index, frame_count=1, stereo=True) for index in range(scenes)]
        if (rig := parts[0].rig) is None:
            raise UserError(f"{path} has no stereo calibration; put left.yaml and right.yaml in it")
        model = model or StereoDepth(
            rig, weights=weights, backbone=backbone, device=device, working_px=working_px
        )
        surface = ct_depth(path / CT_SURFACE, rig.left) if (path / CT_SURFACE).is_file() else None
        frames = (frame for part in parts for frame in part)
        for index, frame in enumerate(track(frames, path.name, sum(part.frame_count or 0 for part in parts))):
            assert frame.right is not None
            depth_m = frame.depth_m if surface is None else surface
            truth = None if depth_m is None else stereo.true_disparity(rig, depth_m)
            for condition in stereo.CONDITIONS[: 1 if truth is None else None]:
                pair = stereo.under(condition, frame.image, frame.right, index)
                found = {name: method(rig, *pair) for name, method in stereo.methods(model).items()}
                for name, score in stereo.score_pair(rig, frame.image, frame.right, truth, found).items():
                    scores.setdefault((path.name, condition, name), []).append(score)
                if path not in pictures:
                    depths = [stereo.depth_from_disparity(rig, disparity) for disparity in found.values()]
                    coloured = [colorize_depth(depth, depth_limits(depths[0])) for depth in depths]
                    pictures[path] = cv2.resize(
                        side_by_side(rectified_image(frame.image, rig.left), *coloured), (1920, 384)
                    )
    print_means("Stereo depth", ("source", "condition", "method"), scores)
    if picture:
        write_image(picture, np.vstack(list(pictures.values())))
