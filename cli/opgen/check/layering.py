"""phi must not depend on fluid, the framework above it."""

import re
from collections.abc import Iterator

from opgen.check.finding import finding
from opgen.cxx.outline import Outline, code_only
from opgen.diagnostics import Diagnostic

_FLUID_ERRORS = re.compile(r"\bplatform\s*::\s*errors\b")


def check_layering(file: Outline, op: str | None = None) -> Iterator[Diagnostic]:
    for name, directive in file.includes:
        if name.startswith("paddle/fluid/"):
            remedy = "include its counterpart under paddle/phi or paddle/common"
            yield finding("fluid-include", directive.span, f"phi code includes `{name}`", remedy, op)
    if "platform" in file.source.text:
        for match in _FLUID_ERRORS.finditer(code_only(file.source.text)):
            span = file.source.span(match.start())
            remedy = "write `common::errors`, or `phi::errors` in a tree from before paddle/common"
            yield finding("fluid-errors", span, "phi code uses fluid's `platform::errors`", remedy, op)
