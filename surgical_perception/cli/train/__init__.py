"""`surgical-perception train`."""

from typer import Typer

from surgical_perception.cli.train.depth import depth
from surgical_perception.cli.train.import_checkpoint import import_checkpoint
from surgical_perception.cli.train.instruments import instruments
from surgical_perception.cli.train.label import label
from surgical_perception.cli.train.matcher import matcher
from surgical_perception.cli.train.mono import mono

app = Typer(help="Train a model. Run the same command again to resume.", no_args_is_help=True)
app.command()(depth)
app.command()(matcher)
app.command()(mono)
app.command()(instruments)
app.command()(label)
app.command("import")(import_checkpoint)
