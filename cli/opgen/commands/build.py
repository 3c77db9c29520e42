from pathlib import Path

import click

from opgen.build.builder import build
from opgen.build.recipes import Options
from opgen.commands._building import build_options
from opgen.commands._progress import progress_bar
from opgen.diagnostics import OpgenError, SpecError


@click.command("build")
@build_options
def command(specs: tuple[Path, ...], options: Options, names: tuple[str, ...] | None) -> None:
    """Generate and compile ops in the cache, which OPGEN_CACHE names.

    This compiles the `source` files that the specs name, and loading an op runs them.
    """
    with progress_bar("Compiling") as progress:
        result = build(specs, options, names, progress=progress)
    for name, reason in result.skipped.items():
        if names:
            raise OpgenError(f"`{name}` cannot be built: {reason}")
        click.echo(f"skipped {name}: {reason}", err=True)
    count = f"{len(result.ops)} op{'s' * (len(result.ops) != 1)}"
    click.echo(f"{count} built for {options.target} on {options.device} in {result.folder}")
    if result.failures:
        raise SpecError(result.failures)
