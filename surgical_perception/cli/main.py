"""The `surgical-perception` command. Its commands import torch only when they run."""

import sys

import typer

from surgical_perception.cli import (
    anchors,
    benchmark,
    calibrate,
    check,
    convert,
    demo,
    evaluate,
    export,
    match,
    track,
    train,
)
from surgical_perception.cli.depth.command import depth
from surgical_perception.cli.depth.fuse import fuse
from surgical_perception.errors import UserError
from surgical_perception.runtime.memory import reuse_freed_memory
from surgical_perception.runtime.threads import spin_briefly

app = typer.Typer(
    help="Depth, tracks, masks and pose from endoscope images. Research software, not a medical device.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(demo.demo)
app.command()(calibrate.calibrate)
app.command()(check.check)
app.command()(depth)
app.command()(fuse)
app.command()(match.match)
app.command()(track.track)
app.command()(anchors.anchors)
app.command()(convert.convert)
app.add_typer(train.app, name="train")
app.add_typer(evaluate.app, name="evaluate")
app.command()(benchmark.benchmark)
app.command()(export.export)


@app.callback()
def tune_process(context: typer.Context) -> None:
    if context.invoked_subcommand != "benchmark":  # whose peers keep torch's defaults
        spin_briefly()
        reuse_freed_memory()


def main() -> None:
    try:
        app()
    except (UserError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
