"""The command line. Each command is the `command` of one module, imported only when it runs."""

import sys
from importlib import import_module
from io import TextIOWrapper
from typing import Any

import click

from opgen.diagnostics import OpgenError, SpecError, suggest


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        from pkgutil import iter_modules

        # A trailing underscore keeps a module's name off a keyword; a leading one marks a helper.
        return sorted(m.name.rstrip("_") for m in iter_modules(__path__) if not m.name.startswith("_"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        from keyword import iskeyword

        if cmd_name not in self.list_commands(ctx):
            return None
        module = import_module(f"{__name__}.{cmd_name}{'_' * iskeyword(cmd_name)}")
        command: click.Command = module.command
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        known = self.list_commands(ctx)
        if args[0] not in known and not args[0].startswith("-") and not ctx.resilient_parsing:
            ctx.fail(f"there is no command `{args[0]}`; {suggest(args[0], known, 'commands')}")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # as stderr is, whatever the locale
        try:
            return super().invoke(ctx)
        except SpecError as error:
            click.echo(error, err=True)
            ctx.exit(1)
        except BrokenPipeError:
            raise
        except (OpgenError, OSError) as error:
            click.echo(f"error: {error}", err=True)
            ctx.exit(2)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="opgen")
def main() -> None:
    """Generate, check and migrate PaddlePaddle operators from one YAML spec each.

    \b
    To start: opgen new my_op && opgen generate && opgen test
    Exit status: 0 clean, 1 findings, 2 could not run.
    Completion: eval "$(_OPGEN_COMPLETE=bash_source opgen)"; zsh and fish have theirs.
    """
