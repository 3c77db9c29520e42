"""Imports a Paddle checkout, generates from the specs, and compares the result with the checkout.

A kernel is the same if each of its registrations is, in backend, layout, `#if` conditions, dtypes, body and
function, and that function is declared with the same parameter types. Dense kernels are those that take no
sparse, string or SelectedRows tensor.

    python benchmarks/import_round_trip.py PADDLE
"""

import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from opgen.check.tree import Tree
from opgen.cxx.codebase import Codebase, files_under
from opgen.cxx.tokens import spell

NOT_DENSE = re.compile("SparseCooTensor|SparseCsrTensor|StringTensor|SelectedRows")


def kernels(code: Codebase) -> dict[str, Counter[str]]:
    """Each kernel's registrations, as text in which only what matters to the compiler is left."""
    found: dict[str, Counter[str]] = defaultdict(Counter)
    for each in code.registrations:
        if each.macro == "PD_REGISTER_STRUCT_KERNEL":  # a class of fluid's, not a phi function
            continue
        function = code.function_of(each)
        types = [p.type for p in (function.parameters or ())[1:]] if function else None
        conditions = re.sub(r"[()\s]", "", "&&".join(map(str, each.conditions)))
        facts = (each.backend, each.layout, conditions, each.dtypes, spell(each.body))
        found[each.name][str((*facts, function and function.qualified, types))] += 1
    return found


def compare(tree: Path, generated: Path) -> tuple[list[str], list[str]]:
    """The tree's dense kernels, and those of them that came back different."""
    before, after = kernels(Tree(tree).code), kernels(Codebase(files_under(generated / "paddle")))
    dense = [name for name, found in before.items() if not NOT_DENSE.search("".join(found))]
    return dense, [name for name in dense if before[name] != after[name]]


def compare_infer_meta(tree: Path, generated: Path) -> tuple[list[str], list[str]]:
    """The InferMeta functions that are generated, and those that the tree declares with other types."""

    def declared(root: Path) -> dict[str, set[tuple[str, ...]]]:
        functions = Codebase(files_under(root / "paddle/phi/infermeta")).functions
        return {  # no entry says whether a function takes a MetaConfig
            name: {
                tuple(p.type for p in each.parameters or () if p.type != "MetaConfig") for each in overloads
            }
            for name, overloads in functions.items()
        }

    before, after = declared(tree), declared(generated)
    return list(after), [name for name in after if not after[name] & before.get(name, set())]


def round_trip(tree: Path, scratch: Path) -> tuple[list[str], list[str]]:
    specs, generated = scratch / "specs", scratch / "generated"
    for words in (["import", tree, "--to", specs], ["generate", specs, "--out", generated]):
        subprocess.run([sys.executable, "-m", "opgen", *map(str, words)], check=True)
    return compare(tree, generated)


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        tree = Path(sys.argv[1])
        results = {"dense kernels": round_trip(tree, Path(scratch))}
        results["InferMeta declarations"] = compare_infer_meta(tree, Path(scratch, "generated"))
    for what, (names, different) in results.items():
        same = len(names) - len(different)
        print(f"{same} of {len(names)} {what} are the same ({same / len(names):.1%})")
        print("different:", ", ".join(different) or "none")


if __name__ == "__main__":
    main()
