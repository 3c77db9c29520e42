from pathlib import Path

import click

from opgen.build.recipes import Options
from opgen.commands._building import build_options
from opgen.commands._progress import progress_bar
from opgen.spec.dtypes import COMPUTE_DTYPES


@click.command("test")
@build_options
@click.option(
    "--dtype",
    "dtypes",
    multiple=True,
    type=click.Choice(COMPUTE_DTYPES),
    metavar="DTYPE",
    help="Only these kernels.",
)
@click.option("--seed", default=0, show_default=True, help="Another seed derives other cases.")
def command(
    specs: tuple[Path, ...],
    options: Options,
    names: tuple[str, ...] | None,
    dtypes: tuple[str, ...],
    seed: int,
) -> None:
    """Compare compiled kernels and their gradients with a float64 evaluation of the formula.

    The cases are derived from the spec. With --target paddle, this covers InferMeta, autograd and both
    composite rules too, and compares a `source` kernel with the `compute` beside it.
    """
    from opgen.verify.suite import prepare, verdicts

    with progress_bar("Compiling") as progress:
        result = prepare(specs, options, names, progress)
    passed = failed = skipped = 0
    total = len(result.ops) + len(result.skipped) + len(result.failures)
    for number, verdict in enumerate(verdicts(result, options, seed, dtypes), 1):
        counts = verdict.outcome.checked.items() if verdict.outcome else ()
        state = "FAILED" if verdict.problems else "ok" if verdict.outcome else "skipped"
        summary = ", ".join(f"{part} {count}" for part, count in counts if count) or verdict.note
        click.echo(f"[{number}/{total}] {verdict.name}: {state}{f' ({summary})' if summary else ''}")
        for problem in verdict.problems:
            click.echo(problem)
        passed, failed, skipped = (
            passed + (state == "ok"),
            failed + (state == "FAILED"),
            skipped + (state == "skipped"),
        )
    click.echo(f"{passed} passed, {failed} failed" + f", {skipped} skipped" * bool(skipped))
    click.get_current_context().exit(1 if failed else 0)
