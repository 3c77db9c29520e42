import json

from compiler.making import SPECS, spec
from ship import tools


def test_show_prints_each_part():
    output = tools.opgen("show", "silu", SPECS).output
    for text in (
        "# signature of silu_grad",
        "# decomposition: silu",
        "def silu_grad_decomp(",
        "loop 1: x -> out",
    ):
        assert text in output


def test_show_suggests_a_name():
    result = tools.opgen("show", "silo", SPECS)
    assert result.exit_code == 2 and "silu" in result.output


def test_bench_times_both_directions_beside_its_peers(tmp_path):
    _, path = spec("out = x * sigmoid(x)", name="silu", backward="auto")
    options = ["--shape", "8x8", "--seconds", "0", "--threads", "1", "--peer", "torch", "--peer", "paddle"]
    result = tools.opgen("bench", path, *options, "--json", tmp_path / "a.json", "--plot", tmp_path / "a.png")
    rows = json.loads((tmp_path / "a.json").read_text())["timings"]
    assert [row["direction"] for row in rows] == [
        "forward",
        "backward",
    ] and "the fastest peer" in result.output
    for row in rows:
        assert row["peers"].keys() == {"torch formula", "torch built-in", "paddle built-in"}
        assert row["ratios"]["dlpack"] == min(row["peers"].values()) / row["ours"]["dlpack"]
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_bench_leaves_out_a_peer_that_computes_something_else():
    _, path = spec("out = x * 2", name="tanh")
    result = tools.opgen(
        "bench", path, "--shape", "64", "--seconds", "0", "--threads", "1", "--peer", "torch"
    )
    assert "torch built-in left out: its results differ" in result.output
