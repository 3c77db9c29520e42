"""Puts generated kernels in the place of Paddle's own."""

from typing import Any

from opgen.graph.analyse import Entry


def facts(entry: Entry) -> dict[str, Any]:
    return {}
