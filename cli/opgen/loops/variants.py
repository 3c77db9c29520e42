"""The C++ types that a nest is compiled for: one a kernel dtype, unless a dtype can be of any kind."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from opgen.graph import meta
from opgen.graph.node import Node
from opgen.runtime.meta import FLOATS, wide


class Variant(NamedTuple):
    key: str
    fixed: dict[Node, frozenset[Any]]  # dtypes that are the key here, or all floats, or all not

    def options(self, dtype: Node) -> frozenset[str]:
        return meta.possible(dtype, self.key, self.fixed) - {None} or frozenset(("float32",))

    def register(self, dtype: Node) -> str:
        """The narrowest dtype that holds all the values which this one may stand for."""
        options = set(map(wide, self.options(dtype)))
        return next(name for name in ("float64", "float32", "int64", "int32", "bool") if name in options)

    def storage(self, dtype: Node) -> str | None:
        """None where it is known only when the op is called."""
        options = self.options(dtype)
        return min(options) if len(options) == 1 else None


def _mixed(variant: Variant, dtype: Node) -> Node | None:
    """The source of a dtype's being either a float or not."""
    if len({name in FLOATS for name in variant.options(dtype)}) == 1:
        return None
    sources = [_mixed(variant, arg) for arg in dtype.args] if dtype.op in meta.OPERATIONS else []
    return next(filter(None, sources), dtype)


def variants(keys: Sequence[str], registers: Sequence[Node]) -> list[Variant]:
    def split(variant: Variant) -> Iterator[Variant]:
        source = next(filter(None, (_mixed(variant, dtype) for dtype in registers)), None)
        if source is None:
            yield variant
            return
        # The kernel's own dtype is the usual one, and is spared the widest registers.
        wider = Variant(variant.key, {**variant.fixed, source: variant.options(source) & frozenset(FLOATS)})
        usual = Variant(variant.key, {**variant.fixed, source: frozenset((variant.key,))})
        if variant.key in wider.fixed[source] and usual.register(source) != wider.register(source):
            yield from split(usual)
        for is_float in (True, False):
            options = frozenset(name for name in variant.options(source) if (name in FLOATS) == is_float)
            yield from split(Variant(variant.key, {**variant.fixed, source: options}))

    return [variant for key in keys for variant in split(Variant(key, {}))]
