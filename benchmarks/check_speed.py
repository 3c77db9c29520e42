"""Times `opgen check --specs-only` on Paddle's ops.yaml and backward.yaml, as whole processes.

The yardstick is a process that only calls `yaml.safe_load` on the same two files. The runs alternate, so
that other load on the machine falls on both alike.

    python benchmarks/check_speed.py PADDLE/paddle/phi/ops/yaml
"""

import argparse
import compileall
import statistics
import subprocess
import sys
import time
from pathlib import Path

import opgen

SAFE_LOAD = "import sys, yaml\nfor name in sys.argv[1:]: yaml.safe_load(open(name, 'rb'))"


def seconds(command: list[str], statuses: tuple[int, ...]) -> float:
    start = time.perf_counter()
    result = subprocess.run(command, capture_output=True, text=True)
    elapsed = time.perf_counter() - start
    if result.returncode not in statuses or "Traceback" in result.stderr:
        sys.exit(result.stderr)
    return elapsed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="the folder that holds ops.yaml and backward.yaml")
    parser.add_argument("--runs", type=int, default=15)
    options = parser.parse_args()
    files = [str(options.folder / name) for name in ("ops.yaml", "backward.yaml")]
    compileall.compile_dir(Path(opgen.__file__).parent, quiet=1)  # as pip does, and did for PyYAML
    check = [sys.executable, "-m", "opgen", "check", "--specs-only", *files]
    load = [sys.executable, "-c", SAFE_LOAD, *files]
    pairs = [(seconds(check, (0, 1)), seconds(load, (0,))) for _ in range(options.runs)]
    ours, theirs = map(statistics.median, zip(*pairs, strict=True))
    print(f"opgen check --specs-only  {ours * 1000:6.0f} ms")
    print(f"yaml.safe_load alone      {theirs * 1000:6.0f} ms")
    print(f"ratio of the medians      {ours / theirs:6.2f}")


if __name__ == "__main__":
    main()
