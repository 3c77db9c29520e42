from textwrap import fill, indent

import click

from opgen.check.catalogue import EXPLAINED, rule_named


@click.command("explain")
@click.argument(
    "code", required=False, shell_complete=lambda _, __, typed: [c for c in EXPLAINED if c.startswith(typed)]
)
def command(code: str | None) -> None:
    """Explain a finding's CODE, with an example. Without one, list them all."""
    if code is None:
        width = max(map(len, EXPLAINED))
        for name, rule in EXPLAINED.items():
            click.echo(f"{name:{width}}  {rule.level:7}  {rule.summary}")
        return
    rule = rule_named(code.lower(), EXPLAINED)
    level = "a warning, shown with --all" if rule.level == "noisy" else rule.level
    click.echo(f"{code.lower()} ({level})\n\n{fill(f'{rule.summary} {rule.why}', 100)}")
    click.echo(f"\nExample:\n{indent(rule.wrong, '    ')}\n\nInstead:\n{indent(rule.right, '    ')}")
