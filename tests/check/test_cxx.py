"""Reading registrations and signatures."""

import resource
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opgen.cxx.builds import device_builds
from opgen.cxx.outline import outline
from opgen.cxx.registrations import expand_calls
from opgen.cxx.tokens import CxxError, SourceText, spell

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)
SPELLINGS = {
    "int": "int32",
    "int32_t": "int32",
    "::phi::dtype::float16": "float16",
    "paddle::float16": "float16",
    "phi::dtype::complex<float>": "complex64",
    "complex128": "complex128",
    "double": "float64",
}


def read(text):
    return expand_calls(outline(SourceText("a.cc", text)))


def register(dtypes, name="f", backend="GPU"):
    return f"PD_REGISTER_KERNEL({name}, {backend}, ALL_LAYOUT, phi::F, {dtypes})"


def test_branches_may_share_a_closing_brace():
    found = read(
        f"#if A\n{register('int')} {{\n#elif B > 1\n{register('float')} {{\n"
        f"#else\n{register('bool')} {{\n#endif\n"
        f"  shared();\n#ifdef C\n  more();\n#endif\n}}\n{register('double', 'g')} {{}}"
    ).registrations
    assert [(" && ".join(map(str, each.conditions)), *each.dtypes, spell(each.body)) for each in found] == [
        ("A && defined(C)", "int32", "shared();more();"),
        ("A && !defined(C)", "int32", "shared();"),
        ("!A && (B>1) && defined(C)", "float32", "shared();more();"),
        ("!A && (B>1) && !defined(C)", "float32", "shared();"),
        ("!A && !(B>1) && defined(C)", "bool", "shared();more();"),
        ("!A && !(B>1) && !defined(C)", "bool", "shared();"),
        ("", "float64", ""),
    ]


def test_a_wrapper_has_the_definition_of_its_branch_and_its_place():
    wrapper = "#define WRAP(name) " + register("TYPES", "name") + " {}\n"
    found = read(
        f"#ifdef PADDLE_WITH_HIP\n#define TYPES float\n#else\n#define TYPES float, double\n#endif\n"
        f"{wrapper}WRAP(a)\n#undef TYPES\n#define TYPES int\nWRAP(b)\n"
    ).registrations
    assert [(each.name, each.dtypes, [build for _, build in device_builds(each)]) for each in found] == [
        ("a", ("float32",), ["rocm"]),
        ("a", ("float32", "float64"), ["cuda"]),
        ("b", ("int32",), ["cuda", "rocm"]),
    ]


def test_only_functions_at_namespace_level_count():
    functions = outline(
        SourceText(
            "a.cc",
            "namespace a::b {\nstruct S { void Method(); };\n"
            'auto s = R"x(} void Text();)x"; // void Comment();\n'
            "namespace {\nvoid Inner() { char c = '}'; }\n}\n}\n"
            "TEST_API void Outer(int, const Scalar&, long long n = 1);",
        )
    ).functions
    assert [(each.qualified, each.is_definition) for each in functions] == [
        ("a::b::Inner", True),
        ("Outer", False),
    ]
    assert [(p.type, p.name, p.has_default) for p in functions[1].parameters] == [
        ("int", "", False),
        ("Scalar", "", False),
        ("int64_t", "n", True),
    ]


@seeded
@given(
    st.lists(st.sampled_from(sorted(SPELLINGS)), min_size=1),
    st.sampled_from(["", " ", "\n", " /* , ) */ ", " // )\n"]),
)
def test_layout_and_comments_do_not_matter(types, gap):
    (found,) = read(register(", ".join(types)).replace(",", f"{gap},{gap}") + gap + "{}").registrations
    assert (found.name, found.dtypes) == ("f", tuple(SPELLINGS[name] for name in types))


PIECES = [
    *"(){},;\"'<>\n",
    "\n#if A\n",
    "\n#else\n",
    "\n#endif\n",
    "\n#define M(a) ",
    "M(",
    "void f(",
    "/*",
    register("int"),
]


@seeded
@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_text_is_read_or_refused_with_a_place(text):
    try:
        found = read(text)
    except CxxError as error:
        assert error.span.line <= text.count("\n") + 1
    else:
        assert all((each.name, each.dtypes) == ("f", ("int32",)) for each in found.registrations)


def cap():
    resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


BOMB = "#define M0 x x\n" + "".join(f"#define M{n + 1} M{n} M{n}\n" for n in range(40))
BRANCHES = register("".join(f"\n#if A{n}\nint,\n#endif\n" for n in range(40)) + "float") + "{}\n"
HOSTILE = {
    "size": lambda: " " * (5 << 20),
    "macros": lambda: BOMB + (register("M40") + "{}\n") * 1000,
    "many-large-macros": lambda: BOMB + (register("M15") + "{}\n") * 1000,
    "branches": lambda: BRANCHES * 1000,
    "unclosed": lambda: "PD_REGISTER_KERNEL(" * 50_000,
}


@pytest.mark.exhaustive
@pytest.mark.parametrize("case", HOSTILE)
def test_hostile_files_are_passed_over_within_the_caps(project, case):
    project.write("tree/paddle/phi/kernels/hostile.cc", HOSTILE[case]())
    command = [sys.executable, "-m", "opgen", "check", "--tree", "tree"]
    result = subprocess.run(command, capture_output=True, text=True, preexec_fn=cap)
    assert result.returncode == 0
    assert "not checked: tree/paddle/phi/kernels/hostile.cc" in result.stderr
