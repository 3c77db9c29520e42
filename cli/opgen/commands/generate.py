import gc
import time
from contextlib import suppress
from pathlib import Path

import click

from opgen.commands._options import DEFAULT_OUT, FOLDER, generate_command, specs_argument
from opgen.commands._progress import progress_bar
from opgen.diagnostics import OpgenError, SpecError
from opgen.emit import generate
from opgen.emit.writer import write
from opgen.spec.load import load_specs

_WATCH_SECONDS = 0.25


def _generate(paths: tuple[Path, ...], out: Path, force: bool) -> None:
    specs = load_specs(paths)
    with progress_bar("Generating") as progress:
        files, found = generate(specs, progress)
    errors = [error for error in (*specs.diagnostics, *found) if error.severity == "error"]
    if errors:
        raise SpecError(sorted(errors, key=lambda error: error.span))
    states = write(files, out, generate_command(paths, out), force)
    removed = states["orphaned"] + states["edited orphan"]
    click.echo(
        f"{out}: {len(files) - states['current']} written, {states['current']} unchanged, {removed} removed"
    )


def _state(paths: tuple[Path, ...], out: Path) -> set[tuple[Path, int, int]]:
    """Every file in or beside the specs, since `source` files lie there too."""
    found = set()
    for path in paths:
        for file in path.rglob("*") if path.is_dir() else path.parent.glob("*"):
            with suppress(OSError):
                if file.is_file() and not file.resolve().is_relative_to(out.resolve()):
                    found.add((file, file.stat().st_mtime_ns, file.stat().st_size))
    return found


@click.command("generate")
@specs_argument
@click.option("--out", type=FOLDER, default=DEFAULT_OUT, show_default=True, help="Where to write.")
@click.option("--force", is_flag=True, help="Overwrite and remove files that were edited, too.")
@click.option("--watch", is_flag=True, help="Generate again after each edit, until Ctrl-C.")
def command(specs: tuple[Path, ...], out: Path, force: bool, watch: bool) -> None:
    """Write kernels, InferMeta, composite rules and bindings, touching only what changed.

    The folder then holds the output of these specs and no others. Nothing in a spec is run.
    """
    gc.set_threshold(20_000)  # Graphs and records are many and small, and few of them are garbage.
    if not watch:
        return _generate(specs, out, force)
    seen = None
    with suppress(KeyboardInterrupt):
        while True:
            if (state := _state(specs, out)) != seen:
                seen = state
                try:
                    _generate(specs, out, force)
                except (OpgenError, OSError) as error:
                    click.echo(error, err=True)
            time.sleep(_WATCH_SECONDS)
