from pathlib import Path

import click

from opgen.commands._options import EXISTING_FOLDER, FOLDER


@click.command("import")
@click.argument("paddle", type=EXISTING_FOLDER)
@click.option("--to", "folder", type=FOLDER, required=True, help="The folder for the specs.")
@click.option("--force", is_flag=True, help="Overwrite files that are there and differ.")
@click.option("-v", "--verbose", is_flag=True, help="List everything that was left out, and why.")
def command(paddle: Path, folder: Path, force: bool, verbose: bool) -> None:
    """Join the YAML and the kernel registrations of the checkout PADDLE into specs."""
    from opgen.check.tree import Tree
    from opgen.migrate.tree import import_tree, write_specs
    from opgen.spec.load import no_collection

    with no_collection():
        imported = import_tree(Tree(paddle))
    write_specs(imported, folder, force)
    click.echo(
        f"{folder} has {imported.entries} entries with {imported.kernels} kernels "
        f"in {len(imported.files)} files; "
        f"{imported.without_entry} of the entries come from a kernel's signature"
    )
    for reason, places in imported.left_out.items():
        click.echo(f"left out {len(places)}: {reason}")
        for span, name in places if verbose else ():
            click.echo(f"  {span}: {name}")
