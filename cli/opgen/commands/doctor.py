import click


@click.command("doctor")
def command() -> None:
    """Report the compilers, frameworks and devices found, and what to install.

    The exit status is 1 if something that every build needs is missing.
    """
    from opgen.build.diagnose import examine

    broken = False
    for what, found, remedy, required in examine():
        state = "ok" if found else "MISSING" if required else "none"
        click.echo(f"{what:<13}{state:<9}{found or remedy}")
        broken |= required and not found
    click.get_current_context().exit(int(broken))
