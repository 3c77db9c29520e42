"""Options that several commands share."""

from pathlib import Path

import click

DEFAULT_SPECS = Path("op_specs")
DEFAULT_OUT = Path("generated")
FOLDER = click.Path(file_okay=False, path_type=Path)
EXISTING_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)

specs_argument = click.argument(
    "specs",
    metavar="[SPEC]...",
    nargs=-1,
    type=click.Path(path_type=Path),
    callback=lambda context, parameter, paths: paths or (DEFAULT_SPECS,),
)


def generate_command(specs: tuple[Path, ...], out: Path) -> str:
    """The command line that writes `out` from `specs`, for hints."""
    import shlex

    words = [] if specs == (DEFAULT_SPECS,) else list(map(str, specs))
    return shlex.join(["opgen", "generate", *words, *([] if out == DEFAULT_OUT else ["--out", str(out)])])
