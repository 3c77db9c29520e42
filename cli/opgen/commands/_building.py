"""The options of the commands that compile."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from opgen.commands._options import EXISTING_FOLDER, specs_argument


def build_options(command: Callable[..., None]) -> Callable[..., None]:
    """Passes `specs`, `options` and `names` on to the command."""

    @specs_argument
    @click.option("--target", type=click.Choice(["dlpack", "paddle"]), default="dlpack", show_default=True)
    @click.option(
        "--device", default="cpu", show_default=True, help="cpu, gpu or, for Paddle, a custom device."
    )
    @click.option("--op", "names", metavar="NAME", multiple=True, help="Only this op. May be repeated.")
    @click.option(
        "--arch", metavar="sm_XX", help="The GPU to build for.  [default: the one present, or sm_90]"
    )
    @click.option(
        "-I",
        "folders",
        metavar="DIR",
        multiple=True,
        type=EXISTING_FOLDER,
        help="Headers for `source` files.",
    )
    @wraps(command)
    def run(
        target: str,
        device: str,
        names: tuple[str, ...],
        arch: str | None,
        folders: tuple[Path, ...],
        **rest: Any,
    ) -> None:
        from opgen.build.recipes import Options

        if target == "dlpack" and device not in ("cpu", "gpu"):
            raise click.UsageError(f"--device {device} needs --target paddle; dlpack has cpu and gpu")
        command(
            options=Options(target, device, arch, tuple(f.absolute() for f in folders)),
            names=names or None,
            **rest,
        )

    return run
