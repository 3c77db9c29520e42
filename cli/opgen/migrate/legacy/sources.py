"""Lays converted bodies out as files."""

import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import groupby

from opgen.cxx.project import in_include_order
from opgen.migrate.legacy.closure import Body
from opgen.migrate.legacy.lowering import CONTEXT_CLASSES, helper_text, root_text
from opgen.migrate.legacy.model import NAMESPACE, Slot
from opgen.migrate.legacy.respell import inner_namespace
from opgen.migrate.legacy.spellings import DENSE_TENSOR, LIBRARY_HEADERS, SPELLINGS, SUPPORT, WORDS
from opgen.spec.model import camel_case

Key = tuple[str, ...]

_ADDED_LATE = {  # by lowering, after names were respelled
    "TransToProtoVarType": WORDS["TransToProtoVarType"].header,
    "paddle::optional": "paddle/utils/optional.h",
    "std::vector": "<vector>",
    "std::string": "<string>",
    "dtype::ToReal": "paddle/phi/common/type_traits.h",
} | {name: SPELLINGS[name].header for name in CONTEXT_CLASSES.values()}
_BY_USE = {*LIBRARY_HEADERS.values(), *(word.header for word in WORDS.values()), "<iostream>"}
_FOREIGN_HEADER = re.compile(r'["<](paddle/|boost/|gflags/|glog/|hip|mkl|dnnl|omp\.h|unsupported/|xbyak)')


@dataclass
class Draft:
    """A body as text, with the helpers' namespace still open."""

    body: Body
    root: str
    helpers: list[tuple[Key, tuple[str, ...], str]]  # key, inner namespace, text
    headers: set[str]
    notice: str

    @property
    def groups(self) -> dict[Key, list[str]]:
        found = defaultdict(list)
        for key, _, text in self.helpers:
            found[key].append(text)
        return found


def _without_stray_comment(text: str) -> str:
    """Drops the comment that trailed the previous declaration, such as `// namespace math`."""
    return re.sub(r"\A[ \t]*(//[^\n]*)?(\s*//\s*namespace\b[^\n]*)*", "", text).strip()


def draft(body: Body, slots: list[Slot]) -> Draft:
    function = camel_case(body.entry.name) + ("InferMeta" if body.is_meta else "Kernel")
    helpers = [
        (
            h.declaration.key,
            inner_namespace(h.declaration.namespace),
            _without_stray_comment(helper_text(body, h)),
        )
        for h in body.helpers
    ]
    root = _without_stray_comment(root_text(body, function, slots))
    everything = [body.root, *body.helpers]
    headers = {header for helper in everything for header in helper.mentions.headers}
    headers.add("paddle/phi/core/meta_tensor.h" if body.is_meta else DENSE_TENSOR)
    text = root + "".join(text for _, _, text in helpers)
    headers |= {header for word, header in _ADDED_LATE.items() if word in text}
    units = [unit for unit in body.units if unit.path != SUPPORT]
    own = [
        include for unit in units for include in unit.outside_includes if not _FOREIGN_HEADER.match(include)
    ]
    headers |= {include.strip('"') for include in own if not body.is_meta and include not in _BY_USE}
    if any(helper.mentions.names_phi for helper in everything):
        included = (i.replace("/pten/", "/phi/") for u in in_include_order(units) for i in u.outside_includes)
        headers |= {include.strip('"') for include in included if include.startswith('"paddle/phi/')}
    notice = next((unit.notice for unit in reversed(units) if "Copyright" in unit.notice), "")
    return Draft(body, root, helpers, headers, notice)


def _includes(headers: set[str]) -> str:
    system = sorted(f"#include {header}" for header in headers if header[0] == "<")
    others = sorted(f'#include "{header}"' for header in headers if header[0] != "<")
    return "\n\n".join(filter(None, ("\n".join(system), "\n".join(others))))


def _namespace(name: str, text: str) -> str:
    return f"namespace {name} {{\n\n{text}\n\n}}  // namespace {name}" if name and text else text


def _file(
    notice: str, top: str, helpers: list[tuple[Key, tuple[str, ...], str]], root: str, namespace: str
) -> str:
    runs = groupby(helpers, key=lambda helper: helper[1])
    inner = "\n\n".join(
        _namespace("::".join(name), "\n\n".join(text for _, _, text in run)) for name, run in runs
    )
    code = "\n\n".join(filter(None, (_namespace(namespace, inner), root.replace(NAMESPACE, namespace))))
    return "\n\n".join(filter(None, (notice, top, _namespace("phi", code)))) + "\n"


def standalone(source: Draft, namespace: str) -> str:
    return _file(source.notice, _includes(source.headers), source.helpers, source.root, namespace)


def with_shared_header(drafts: list[Draft], namespace: str, header: str) -> tuple[list[str], str | None]:
    """The kernels of an op and its gradient, and a header with the helpers that both use."""
    first, last = drafts[0].groups, drafts[-1].groups
    common = first.keys() & last.keys() if len(drafts) > 1 else set()
    uses = {key for d in drafts for h in d.body.helpers if h.declaration.key in common for key in h.uses}
    if any(first[key] != last[key] for key in common) or not uses <= common:
        return [standalone(drafts[0], namespace), standalone(drafts[-1], f"{namespace}_grad")], None
    if not common:
        return [standalone(source, namespace) for source in drafts], None
    texts = []
    for source in drafts:
        own = [helper for helper in source.helpers if helper[0] not in common]
        texts.append(_file(source.notice, _includes(source.headers | {header}), own, source.root, namespace))
    shared = [helper for helper in drafts[0].helpers if helper[0] in common]
    top = "#pragma once\n\n" + _includes(drafts[0].headers & drafts[-1].headers)
    return texts, _file(drafts[0].notice, top, shared, "", namespace)
