"""`surgical-perception benchmark`."""

from typing import Annotated, Literal

from typer import Option

from surgical_perception.cli.options import Device


def benchmark(
    width: Annotated[int, Option(min=64, max=8192)] = 1280,
    height: Annotated[int, Option(min=64, max=8192)] = 1024,
    size: Annotated[Literal["small", "base", "large", "giant"], Option(help="The DINOv2.")] = "small",
    compile: Annotated[bool, Option(help="On a GPU, also time compiled code, which takes a minute.")] = True,
    seconds: Annotated[float, Option(min=0.01, help="How long to time each row.")] = 3.0,
    device: Device = "auto",
) -> None:
    """Time a frame from host memory to a result in host memory, beside its peer.

    Example: surgical-perception benchmark --size base --width 1920 --height 1080
    """
    import cv2

    from surgical_perception.cli.display import print_table
    from surgical_perception.evaluation.depth_benchmark import mono_depth_rivals
    from surgical_perception.evaluation.timing import median_ms
    from surgical_perception.runtime.device import choose_device, describe_device
    from surgical_perception.sources.rendered import RenderedSource

    chosen = choose_device(device)
    images = [cv2.resize(frame.image, (width, height)) for frame in RenderedSource(frame_count=4)]
    times = median_ms(mono_depth_rivals(images, size, chosen, compile and chosen.type == "cuda"), seconds)
    peer_ms = next(iter(times.values()))
    print_table(
        f"Mono depth, DINOv2-{size}, {width}x{height}, {describe_device(chosen)}",
        ("method", "median ms", "speed"),
        [(name, f"{ms:.2f}", f"{peer_ms / ms:.1f}x") for name, ms in times.items()],
    )
