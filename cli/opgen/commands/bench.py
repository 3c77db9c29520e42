from importlib.util import find_spec
from pathlib import Path

import click

from opgen.commands._options import specs_argument
from opgen.diagnostics import OpgenError, SpecError
from opgen.spec.dtypes import COMPUTE_DTYPES

_FILE = click.Path(dir_okay=False, path_type=Path)
_PEERS = ("torch", "compile", "paddle")


def _shapes(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> list[tuple[int, ...]]:
    if not all(part.isdecimal() for text in texts for part in text.split("x")):
        raise click.BadParameter("write a shape as its extents with x between them, such as 8x16x64")
    return [tuple(map(int, text.split("x"))) for text in texts]


@click.command("bench")
@specs_argument
@click.option("--op", "names", metavar="NAME", multiple=True, help="Only this op.")
@click.option(
    "--target",
    "targets",
    multiple=True,
    type=click.Choice(["dlpack", "paddle"]),
    default=["dlpack"],
    show_default=True,
)
@click.option(
    "--shape",
    "shapes",
    multiple=True,
    default=["512x512"],
    callback=_shapes,
    show_default=True,
    help="Of the first input.",
)
@click.option(
    "--dtype",
    "dtypes",
    multiple=True,
    type=click.Choice(COMPUTE_DTYPES),
    metavar="DTYPE",
    default=["float32"],
    show_default=True,
)
@click.option("--threads", type=click.IntRange(1), help="For every contender.  [default: all]")
@click.option(
    "--peer", "peers", multiple=True, type=click.Choice(_PEERS), help="[default: all that are installed]"
)
@click.option("--seconds", type=click.FloatRange(0), default=0.5, show_default=True, help="For each case.")
@click.option("--json", "json_path", type=_FILE, help="Write the timings here.")
@click.option("--plot", "plot_path", type=_FILE, help="Draw the ratios here, with matplotlib.")
def command(
    specs: tuple[Path, ...],
    names: tuple[str, ...],
    targets: tuple[str, ...],
    shapes: list[tuple[int, ...]],
    dtypes: tuple[str, ...],
    threads: int | None,
    peers: tuple[str, ...],
    seconds: float,
    json_path: Path | None,
    plot_path: Path | None,
) -> None:
    """Time CPU kernels through their Python calls, beside PyTorch, torch.compile and Paddle.

    A peer counts once its results agree. --op, --target, --shape, --dtype and --peer may be repeated.
    """
    peers = peers or (_PEERS if find_spec("paddle") else _PEERS[:2])
    with_paddle = "paddle" in (*peers, *targets)
    for module in ["torch", *["paddle"] * with_paddle, *["matplotlib"] * bool(plot_path)]:
        if not find_spec(module):
            raise OpgenError(f"this needs {module}; install opgen with its `bench` extra")
    from opgen.build.load import load
    from opgen.graph.analyse import analyse
    from opgen.spec.load import load_specs
    from opgen.verify import bench, bench_report, subjects

    loaded = {target: load(specs, target, ops=names or None) for target in targets}
    library = analyse(load_specs(specs), names or None)
    if library.diagnostics:
        raise SpecError(library.diagnostics)
    threads = bench.set_threads(threads, with_paddle)
    found = []
    for entry in library.entries:
        own = {dtype for backend in entry.op.backends if backend.name == "cpu" for dtype in backend.dtypes}
        for dtype, shape in ((dtype, shape) for dtype in dtypes for shape in shapes):
            if entry.formula is None or dtype not in own:
                click.echo(f"{entry.op.name} {dtype}: skipped; it takes a `compute` and such a CPU kernel")
                continue
            for timing in bench.timings(
                subjects.subject(entry, loaded, shape, dtype, peers), threads, seconds
            ):
                click.echo(bench_report.line(timing))
                found.append(timing)
    for text in bench_report.summary(found):
        click.echo(text)
    if json_path:
        bench_report.write_json(found, json_path)
    if plot_path:
        bench_report.plot(found, plot_path)
