"""The command line. Each command is the `command` of one module, imported only when it runs."""

from importlib import import_module
from typing import Any

import click

from opgen.diagnostics import OpgenError, SpecError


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

    def invoke(self, ctx: click.Context) -> Any:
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

    Exit status: 0 clean, 1 findings, 2 could not run.
    """
