import click

from opgen.spec.schema import schema_text


@click.command("schema")
def command() -> None:
    """Print the JSON Schema of a spec file, for completion and hover text in editors."""
    click.echo(schema_text(), nl=False)
