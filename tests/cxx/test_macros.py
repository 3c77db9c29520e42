import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opgen.cxx.macros import Preprocessor, define, with_conditions
from opgen.cxx.tokens import (
    CxxError,
    render,
    spell,
    split_arguments,
    string_literal,
    string_value,
    tokenize_text,
)


def expand(text, *definitions):
    return spell(t for t in Preprocessor(define(*definitions)).run(tokenize_text(text)) if not t.is_directive)


def test_tokens_keep_positions_and_comments():
    text = 'int a; // one\n  /* two */ f(R"x(a)"b)x", 1e-5f)'
    tokens = tokenize_text(text)
    assert render(tokens) == text
    assert [token.text for token in tokens[3:]] == ["f", "(", 'R"x(a)"b)x"', ",", "1e-5f", ")"]
    assert tokens[3].span[1:] == (2, 13)
    assert string_value(tokens[5]) == 'a)"b'


def test_arguments_split_outside_brackets():
    arguments = split_arguments(tokenize_text("K<A, B<C, D>>, f(1, 2), {3, 4}, a < b"))
    assert list(map(spell, arguments)) == ["K<A,B<C,D>>", "f(1,2)", "{3,4}", "a<b"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('#define S(x) #x\nS(a  + "b")', '"a + \\"b\\""'),
        ("#define P(a, b) a##b##_t\nP(x, y) P(, y) P(,)", "xy_t y_t _t"),
        ("#define V(a, ...) f(a, ##__VA_ARGS__)\nV(1) V(1, 2, 3)", "f(1)f(1,2,3)"),
        ("#define EACH(m) m(a) m(b)\n#define D(n) int n;\nEACH(D)", "int a;int b;"),
        ("#define A A + B\n#define B A\n#define I(x) x\nI(A)", "A+A"),
        ("#define f(a) a*g\n#define g(a) f(a)\nf(2)(9)", "2*9*g"),
        ("#define A 1\nA\n#undef A\nA", "1 A"),
        ("#define F(x) x\nF + F(\n#if 0\n1\n#else\n2\n#endif\n)", "F+2"),
        ("#if defined(ON) && VERSION >= 1 << 3 && !MISSING(1, 2)\na\n#elif 1\nb\n#endif", "a"),
        ("#ifndef ON\n#if 1\na\n#endif\n#else\nb\n#endif", "b"),
    ],
)
def test_expansion(text, expected):
    assert expand(text, "ON", "VERSION 8") == expected


def test_every_branch_comes_with_its_conditions():
    text = "#ifdef A\na\n#elif B > 1\nb\n#else\nc\n#endif\nd"
    tokens = Preprocessor(every_branch=True).run(tokenize_text(text))
    assert {token.text: conditions for token, conditions in with_conditions(tokens)} == {
        "a": ("defined(A)",),
        "b": ("!(defined(A))", "B>1"),
        "c": ("!(defined(A))", "!(B>1)"),
        "d": (),
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("".join(f"#define M{i + 1} M{i} M{i}\n" for i in range(60)) + "M60", "expand to more than"),
        ("#define D(x) x##x\n#define E(x) D(x)\n" + "E(" * 60 + "a" + ")" * 60, "expand to more than"),
        ("#define I(x) x\n" + "I(" * 200 + ")" * 200, "nest deeper"),
        ("#if " + "(" * 500 + "\n#endif", "nests deeper"),
        ("\n#if 1\n", ":2: this `#if` has no"),
        ("#define F(x) x\nF(1", "never closed"),
    ],
    ids=["doubling", "pasting", "calls", "brackets", "open-if", "open-call"],
)
def test_refusals(text, message):
    with pytest.raises(CxxError, match=message):
        expand(text)


WORDS = [
    "\n#define ",
    "\n#if ",
    "\n#else",
    "\n#endif",
    "\n#undef ",
    "\n",
    "##",
    "...",
    "/*",
    'R"(',
    "defined",
]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from([*WORDS, *"AB#(),\"'\\ 1?:<>"]), max_size=40).map("".join))
def test_any_text_is_read_or_refused(text):
    tokens = tokenize_text(text)
    assert text.startswith(render(tokens))
    assert all(text.startswith(token.text, token.offset) for token in tokens)
    try:
        Preprocessor().run(tokens)
    except CxxError as error:
        assert 1 <= error.span.line <= text.count("\n") + 1


@settings(derandomize=True, deadline=None)
@given(st.text(st.characters(min_codepoint=32) | st.just("\n")))
def test_text_stays_one_literal(value):
    [token] = tokenize_text(string_literal(value))
    assert string_value(token) == value
