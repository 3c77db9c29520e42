import json
from pathlib import Path

import click

from opgen.commands._options import EXISTING_FOLDER, FOLDER
from opgen.commands._progress import progress_bar


@click.command("migrate")
@click.argument(
    "sources", metavar="SOURCE...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path)
)
@click.option("--to", "folder", required=True, type=FOLDER, help="Where the specs and their sources go.")
@click.option("--op", "only", multiple=True, metavar="NAME", help="Only this op; may be repeated.")
@click.option(
    "--ops",
    "ops_folder",
    type=EXISTING_FOLDER,
    help="Paddle's op YAML, for today's names and rules' signatures.",
)
@click.option("--remove", is_flag=True, help="Delete each converted Python rule from its file.")
@click.option("--diff", "preview", is_flag=True, help="Show what would change, and write nothing.")
@click.option("--force", is_flag=True, help="Overwrite files in the --to folder that differ.")
@click.option(
    "--format", "style", type=click.Choice(["text", "json"]), default="text", help="The report's form."
)
def command(
    sources: tuple[Path, ...],
    folder: Path,
    only: tuple[str, ...],
    ops_folder: Path | None,
    remove: bool,
    preview: bool,
    force: bool,
    style: str,
) -> None:
    """Turn legacy C++ operators, custom ops and Python composite rules into specs.

    SOURCE is a file or a folder. Exit status 1 means that something was left unconverted or unwritten.
    """
    from opgen.migrate.output import apply_changes, plan_changes
    from opgen.migrate.run import migrate

    migration = migrate(sources, only, ops_folder, progress_bar)
    changes = plan_changes(migration, folder, force=force, remove=remove)
    if not preview:
        apply_changes(changes)
    diff = "".join(change.diff for change in changes) if preview else ""
    if style == "json":
        click.echo(json.dumps(migration.as_json() | ({"diff": diff} if preview else {}), indent=2))
    else:
        click.echo(diff, nl=False)
        click.echo(migration.as_text(), err=preview)
    if migration.problems or migration.count("converted") < len(migration.ops):
        raise SystemExit(1)
