import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opgen.diagnostics import SpecError
from opgen.spec.defaults import default_fits, default_value
from opgen.spec.signature import ARG_TYPES, parse_args, parse_outputs

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)
names = st.from_regex(r"[A-Za-z_][A-Za-z0-9_]{0,5}", fullmatch=True)
blanks = st.sampled_from(["", " ", "  ", "\n "])
defaults = st.sampled_from(
    [None, "1", "{1, 2}", '"a, (b"', r'"\""', "(2 << 12) - 1", '{"}", ","}', "CPUPlace()"]
)


def only(text):
    (arg,) = parse_args(f"({text})")
    return arg


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("float a = 1.0f/8", 0.125),
        ("float a = .5f", 0.5),
        ("double a = 1.", 1.0),
        ("float a = 1", 1.0),
        ("float a = 1/2", 0.0),
        ("float a = -1.0e-8f", -1e-8),
        ("float a = -std::numeric_limits<float>::infinity()", -math.inf),
        ("int a = (2 << 12) - 1", 8191),
        ("int a = -7 / 2", -3),
        ("int a = 0x1F + 010", 39),
        ("int64_t a = 0L", 0),
        ("int64_t a = INT64_MAX", 2**63 - 1),
        ("bool a = false", False),
        ('str a = "N\\"C\\n"', 'N"C\n'),
        ("int[] a = {}", []),
        ("IntArray a = {1, -1}", [1, -1]),
        ('str[] a = {"a,b", ""}', ["a,b", ""]),
        ("Scalar(int) a = 2", 2),
        ("Scalar a = 0.5f", 0.5),
        ("DataType a = DataType::FLOAT32", "float32"),
        ("DataType a = DataType::UNDEFINED", None),
        ("Place a = {}", None),
        ("Place a = CPUPlace()", "cpu"),
    ],
)
def test_defaults(text, value):
    found = default_value(only(text))
    assert (found, type(found), default_fits(only(text))) == (value, type(value), True)


@pytest.mark.parametrize(
    "text",
    [
        "int a = 1/0",
        "int a = 1 << 99999999999",
        "int a = 3000000000",
        "int a = NAN",
        "int a = 2 * * 3",
        "int a = exit(1)",
        "int a = 1 (2)",
        "int a = " + "-" * 5000 + "1",
        "float a = 1 // 2",
        "int[] a = 1",
        "int[] a = {1,,2}",
        "str a = NCHW",
        "DataType a = DataType::FLOAT",
    ],
)
def test_unreadable_defaults(text):
    with pytest.raises(ValueError, match=r"expected|range|longer"):
        default_value(only(text))


@pytest.mark.parametrize("text", ["int a = true", "int a = 1.5", "bool a = 2", "int[] a = {0.5}"])
def test_defaults_that_cxx_would_convert(text):
    assert not default_fits(only(text))


def test_outputs():
    found = parse_outputs("Tensor, Tensor (b), Tensor[] (c) {n<0?x.dims()[0]:n}, Tensor(d@StringTensor)")
    assert list(map(str, found)) == [
        "Tensor(out)",
        "Tensor(b)",
        "Tensor[](c){n<0?x.dims()[0]:n}",
        "Tensor(d)",
    ]


@seeded
@given(st.lists(st.tuples(st.sampled_from(sorted(ARG_TYPES)), names, defaults), max_size=5), blanks)
def test_a_printed_signature_reads_back(args, blank):
    items = [
        f"{kind} {blank}{name}" + (f"{blank}={blank}{default}" if default else "")
        for kind, name, default in args
    ]
    parsed = parse_args(f"{blank}({blank}{f'{blank},{blank}'.join(items)}{blank})")
    assert [(arg.type, arg.name, arg.default) for arg in parsed] == args
    assert parse_args(f"({', '.join(map(str, parsed))})") == parsed


@seeded
@given(
    st.lists(st.sampled_from([*'(){}[],="\\ <1.-/', "Tensor", "int ", "str ", "x", "x=", "é"])).map("".join)
)
def test_any_text_parses_or_is_reported(text):
    for parse in (parse_args, parse_outputs):
        try:
            parsed = parse(f"({text})" if parse is parse_args else text)
        except SpecError as error:
            assert error.diagnostics
        else:
            assert all(item.name.isidentifier() for item in parsed)
