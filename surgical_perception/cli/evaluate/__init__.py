"""`surgical-perception evaluate`."""

from typer import Typer

from surgical_perception.cli.evaluate.anchors import anchors
from surgical_perception.cli.evaluate.depth import depth
from surgical_perception.cli.evaluate.instruments import instruments
from surgical_perception.cli.evaluate.matcher import matcher
from surgical_perception.cli.evaluate.pose import pose
from surgical_perception.cli.evaluate.stereo import stereo
from surgical_perception.cli.evaluate.tracks import tracks

app = Typer(help="Score a model against a reference, beside its peers.", no_args_is_help=True)
for command in (anchors, depth, instruments, matcher, pose, stereo, tracks):
    app.command()(command)
