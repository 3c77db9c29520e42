from pathlib import Path

import click

from opgen.commands._options import DEFAULT_SPECS
from opgen.diagnostics import OpgenError, suggest
from opgen.emit.writer import write_atomic
from opgen.spec.dtypes import DTYPES, canonical_dtype, guess_dtype
from opgen.spec.edit_dtypes import DtypeChange
from opgen.spec.load import load_specs


@click.group("dtype")
def command() -> None:
    """Add a dtype to ops and their grads, or remove one. Comments and layout stay as they are."""


def _known(word: str) -> str:
    if dtype := canonical_dtype(word):
        return dtype
    raise OpgenError(f"unknown dtype `{word}`; {suggest(guess_dtype(word) or word, DTYPES, 'dtypes')}")


def _subcommand(name: str, summary: str) -> None:
    @command.command(name, help=f"{summary}\n\nDTYPE may be several, joined by commas.")
    @click.argument("dtype")
    @click.argument("ops", metavar="OP...", nargs=-1, required=True)
    @click.option(
        "--backend", "backends", multiple=True, help="Only this backend; may be repeated. Default: all."
    )
    @click.option(
        "--specs",
        multiple=True,
        type=click.Path(path_type=Path),
        default=[DEFAULT_SPECS],
        help=f"A spec file or folder; may be repeated. Default: {DEFAULT_SPECS}.",
    )
    def run(dtype: str, ops: tuple[str, ...], backends: tuple[str, ...], specs: tuple[Path, ...]) -> None:
        dtypes = [_known(word.strip()) for word in dtype.split(",")]
        change = DtypeChange(load_specs(specs), ops, backends)
        adding = name == "add"
        done = [(each, *changed) for each in dtypes for changed in change.apply(each, adding)]
        for path, data in change.changed.items():
            write_atomic(path.resolve(), data)
        for each, op, where in done:
            click.echo(f"{op}: {'added' if adding else 'removed'} {each} on {', '.join(where)}")
        click.echo("run `opgen generate` to update the output" if done else "nothing to change")


_subcommand("add", "Add DTYPE to each OP and its grads.")
_subcommand("remove", "Remove DTYPE from each OP and its grads.")
