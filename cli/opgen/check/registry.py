"""Registrations by kernel name, and the spec entries that name each kernel."""

from collections import defaultdict
from collections.abc import Iterable

from opgen.check.coverage import STAND_IN_LAYOUTS
from opgen.cxx.builds import device_builds
from opgen.cxx.registrations import Registration
from opgen.spec.model import KernelFunc, Op


class Registry:
    def __init__(self, ops: Iterable[Op], registrations: Iterable[Registration]) -> None:
        self.named: dict[str, list[Registration]] = defaultdict(list)
        self.users: dict[str, list[tuple[Op, KernelFunc]]] = defaultdict(list)
        for registration in registrations:
            self.named[registration.name].append(registration)
        for op in ops:
            for func in op.kernel_funcs:
                self.users[func.name].append((op, func))
        self.named, self.users = dict(self.named), dict(self.users)

    def by_build(self, name: str) -> dict[tuple[str, str], list[Registration]]:
        """The plain registrations, by (device, build)."""
        found: dict[tuple[str, str], list[Registration]] = defaultdict(list)
        for registration in self.named.get(name, ()):
            if registration.layout not in STAND_IN_LAYOUTS:
                for pair in device_builds(registration):
                    found[pair].append(registration)
        return found
