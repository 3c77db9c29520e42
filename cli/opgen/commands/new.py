from pathlib import Path

import click

from opgen.commands._options import DEFAULT_OUT, DEFAULT_SPECS, FOLDER, generate_command
from opgen.spec.starter import create_spec


@click.command("new")
@click.argument("op")
@click.option(
    "--to", "folder", type=FOLDER, default=DEFAULT_SPECS, show_default=True, help="The specs' folder."
)
def command(op: str, folder: Path) -> None:
    """Start the spec of an op named OP, with a formula that already works."""
    path = create_spec(op, folder)
    click.echo(f"wrote {path}; edit its formula, then run `{generate_command((folder,), DEFAULT_OUT)}`")
