"""Options that several commands share."""

from pathlib import Path

import click

DEFAULT_SPECS = Path("op_specs")
FOLDER = click.Path(file_okay=False, path_type=Path)
EXISTING_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)

specs_argument = click.argument(
    "specs",
    metavar="[SPEC]...",
    nargs=-1,
    type=click.Path(path_type=Path),
    callback=lambda context, parameter, paths: paths or (DEFAULT_SPECS,),
)
