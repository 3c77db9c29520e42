import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from opgen.commands._options import specs_argument
from opgen.diagnostics import SpecError
from opgen.spec.dtypes import DTYPES
from opgen.spec.load import load_specs
from opgen.spec.model import Op
from opgen.spec.summary import backward_name, summarise


def table(ops: Sequence[Op]) -> Iterator[str]:
    """One row for each op and backend, and one column for each dtype in use."""
    used = {dtype for op in ops for backend in op.backends for dtype in backend.dtypes}
    dtypes = [dtype for dtype in DTYPES if dtype in used]
    rows = [["op", "kind", "backward", "backend", *dtypes]]
    for op in ops:
        head = [op.name, op.kind, backward_name(op) or "-"]
        for backend in op.backends:
            marks = [("x" if dtype in backend.dtypes else ".").center(len(dtype)) for dtype in dtypes]
            rows.append([*head, backend.name, *marks])
            head = ["", "", ""]
        if not op.backends:
            rows.append([*head, "-", *[""] * len(dtypes)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()


@click.command("list")
@specs_argument
@click.option("--format", "style", type=click.Choice(["table", "json"]), default="table", show_default=True)
def command(specs: tuple[Path, ...], style: str) -> None:
    """List the forward ops, by backend and dtype.

    Mistakes in the specs go to standard error. The status is 1 if one of them hides an entry.
    """
    loaded = load_specs(specs)
    ops = [op for op in loaded.ops if op.forward is None]
    click.echo(
        json.dumps([summarise(op) for op in ops], indent=2) if style == "json" else "\n".join(table(ops))
    )
    if loaded.incomplete:
        raise SpecError(loaded.diagnostics)
    for diagnostic in loaded.diagnostics:
        click.echo(diagnostic, err=True)
