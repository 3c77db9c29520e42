from pathlib import Path

import click

from opgen.commands._options import specs_argument
from opgen.diagnostics import OpgenError, SpecError, suggest

_PARTS = ("signature", "gradient", "decomposition", "loops")


@click.command("show")
@click.argument("name", metavar="OP")
@specs_argument
@click.option("--part", "parts", multiple=True, type=click.Choice(_PARTS), help="Only this. May be repeated.")
def command(name: str, specs: tuple[Path, ...], parts: tuple[str, ...]) -> None:
    """Print an op's signatures, its derived gradients, its decomposition and its loops."""
    from opgen.emit.describe import describe
    from opgen.graph.analyse import analyse
    from opgen.spec.load import load_specs

    loaded = load_specs(specs)
    library = analyse(loaded, [name])
    if library.diagnostics or (loaded.incomplete and not library.entries):
        raise SpecError(library.diagnostics or loaded.diagnostics)
    if not library.entries:
        known = [op.name for op in loaded.ops if op.forward is None]
        raise OpgenError(f"there is no forward op `{name}`; {suggest(name, known, 'ops')}")
    click.echo(describe(library.entries[0], parts or _PARTS))
