from collections.abc import Sequence
from pathlib import Path

import click
from click.core import ParameterSource

from opgen.check import sift
from opgen.check.finding import counted
from opgen.check.formats import FORMATS
from opgen.check.report import Report
from opgen.check.settings import Selection, enabled_codes, read_selection
from opgen.commands._options import DEFAULT_OUT, EXISTING_FOLDER, FOLDER, generate_command, specs_argument
from opgen.diagnostics import Diagnostic, OpgenError
from opgen.spec.load import no_collection

_SHOWN_UNCHECKED = 5


def _codes(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> list[str]:
    return [code.strip() for value in values for code in value.split(",") if code.strip()]


def _run(specs: tuple[Path, ...], out: Path | None, tree: Path | None, plugin: Path | None) -> Report:
    if tree is None:
        from opgen.check.run_specs import check_specs

        return check_specs(specs, out, generate_command(specs, out) if out else "")
    from opgen.check.run_tree import check_plugin, check_tree
    from opgen.check.tree import Tree

    return check_plugin(Tree(tree), plugin) if plugin else check_tree(Tree(tree))


def _summarise(report: Report, findings: Sequence[Diagnostic], verbose: bool) -> None:
    lines = list(report.notes)
    shown = report.unchecked if verbose else report.unchecked[:_SHOWN_UNCHECKED]
    lines += [f"not checked: {span}: {reason}" for span, reason in shown]
    if len(shown) < len(report.unchecked):
        lines.append(f"not checked: {len(report.unchecked) - len(shown)} more; --verbose lists them")
    errors = sum(found.severity == "error" for found in findings)
    total = f"{counted(errors, 'error')}, {counted(len(findings) - errors, 'warning')}"
    lines.append(f"{total}; `opgen explain CODE` says more" if findings else "no findings")
    click.echo("\n".join(lines), err=True)


@click.command("check")
@specs_argument
@click.option("--out", type=FOLDER, default=DEFAULT_OUT, show_default=True, help="The generated files.")
@click.option("--specs-only", is_flag=True, help="Do not compare the generated files.")
@click.option("--tree", type=EXISTING_FOLDER, help="Check a Paddle checkout instead. It needs no build.")
@click.option("--plugin", type=EXISTING_FOLDER, help="Check a device plugin's kernels against --tree.")
@click.option("--all", "noisy", is_flag=True, help="Turn on the noisy rules too.")
@click.option("--select", metavar="CODES", multiple=True, callback=_codes, help="Only these rules.")
@click.option("--ignore", metavar="CODES", multiple=True, callback=_codes, help="Not these rules.")
@click.option("--format", "style", type=click.Choice(list(FORMATS)), default="text", show_default=True)
@click.option(
    "--baseline",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Report only findings that this file does not list.",
)
@click.option("--update-baseline", is_flag=True, help="Write today's findings to --baseline, and pass.")
@click.option("-v", "--verbose", is_flag=True, help="List everything that could not be checked.")
@click.pass_context
def command(
    context: click.Context,
    specs: tuple[Path, ...],
    out: Path,
    specs_only: bool,
    tree: Path | None,
    plugin: Path | None,
    noisy: bool,
    select: list[str],
    ignore: list[str],
    style: str,
    baseline: Path | None,
    update_baseline: bool,
    verbose: bool,
) -> None:
    """Check specs and that their output is current, or check a Paddle checkout.

    Nothing in them is run, and nothing is written but a baseline that you ask for. Findings go to standard
    output and the summary to standard error. CODES are joined by commas, and may hold `*`.
    """
    given = {
        name for name in ("specs", "out") if context.get_parameter_source(name) is ParameterSource.COMMANDLINE
    }
    for wrong, message in (
        (plugin and not tree, "--plugin needs --tree, the checkout to compare it with"),
        (tree and (given or specs_only), "--tree takes no SPEC, --out or --specs-only"),
        (specs_only and "out" in given, "--specs-only and --out exclude each other"),
        (update_baseline and not baseline, "--update-baseline needs --baseline FILE"),
    ):
        if wrong:
            raise click.UsageError(message)
    root = plugin or tree or Path()
    configured = read_selection([root if tree else specs[0], Path()])
    codes = enabled_codes(configured, Selection(select, (), ignore), noisy=noisy)
    known = sift.read_baseline(baseline) if baseline and baseline.exists() else None
    if baseline and known is None and not update_baseline:
        raise OpgenError(f"{baseline} does not exist; add --update-baseline to record today's findings in it")

    with no_collection():
        report = _run(specs, None if specs_only else out, tree, plugin)
    findings = sift.unsuppressed(sift.selected(report.findings, codes))
    if baseline:
        root = root if tree else baseline.parent
        if update_baseline:
            from opgen.emit.writer import write_atomic

            write_atomic(baseline, sift.baseline_bytes(findings, root))
            known = sift.read_baseline(baseline)
        assert known is not None
        fresh, gone = sift.beyond_baseline(findings, known, root)
        report.notes.append(f"{baseline} covers {counted(len(findings) - len(fresh), 'finding')}")
        if gone:
            report.notes.append(f"{gone} more of its findings are gone; --update-baseline drops them")
        findings = fresh
    click.echo(FORMATS[style](findings), nl=False)
    _summarise(report, findings, verbose)
    context.exit(1 if findings else 0)
