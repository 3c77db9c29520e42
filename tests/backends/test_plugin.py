"""Kernels registered with PD_REGISTER_PLUGIN_KERNEL, run on the host-memory device of Paddle's wheel."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from opgen.build import toolchain

PLUGIN = Path(__file__).parent / "plugin"

# A plugin build has precompiled headers of its own, which take a while.
pytestmark = pytest.mark.exhaustive


def test_both_kinds_of_plugin_kernel_run_in_paddle(tmp_path):
    flags = ("-std=c++17", "-shared", "-fPIC", "-w", f"-I{toolchain.paddle_folder() / 'include'}")
    subprocess.run(
        [*toolchain.compiler(), *flags, PLUGIN / "device.cc", "-o", tmp_path / "libdevice.so"], check=True
    )
    done = subprocess.run(
        [sys.executable, PLUGIN / "use.py"],
        env={**os.environ, "CUSTOM_DEVICE_ROOT": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-4000:]
    *printed, last = done.stdout.splitlines()
    assert printed.count("source on FakeCPU") == 1
    report, place = json.loads(last), "Place(FakeCPU:0)"
    assert report["square"] == [[[9, 0, 25], [6.25, 4, 36]], place]
    assert report["slope"] == [[[6, 0, 10], [10, 8, 24]], place]
    assert report["masked"] == [[4, 4.5], place]
    assert report["count"] == [4, place]
    assert report["whole"] == [[2, 4.5], place]
    assert "shift >= 0" in report["refusal"]
    for name in ("shifted_square", "shifted_square_grad", "masked_row_sum"):
        on_device = [key for key in report["kernels"][f"opgen_{name}"] if "FakeCPU" in key]
        assert len(on_device) == 1 and "float" in on_device[0]
