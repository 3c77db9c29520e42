"""An op's signature, as its generated module states it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

# The flags of a call through DLPack.
UINT16_IS_BFLOAT16, IN_PLACE, _FIRST_UNWANTED = 1, 2, 4


def unwanted(outputs: Sequence[int]) -> int:
    return sum(_FIRST_UNWANTED << number for number in outputs if number < 60)


class Param(NamedTuple):
    name: str
    type: str
    optional: bool = False
    data: bool = True  # false for a tensor whose shape and dtype are enough
    source: tuple[str, int] | None = None  # for a gradient: the forward's "argument", "output" or "gradient"
    default: Any = None  # for a gradient's attribute that the forward lacks

    @property
    def is_tensor(self) -> bool:
        return self.type.startswith("Tensor")


class Out(NamedTuple):
    name: str
    is_list: bool = False
    intermediate: bool = False
    optional: bool = False
    size: tuple[int, int] | None = None  # a list's length: (the argument that gives it, or -1, and else this)
    target: int | None = None  # the argument that it overwrites or, for a gradient, that it belongs to
    copies: int | None = (
        None  # for a gradient: the argument that it equals, where their shape and dtype agree
    )


class Signature(NamedTuple):
    name: str
    params: tuple[Param, ...]
    outputs: tuple[Out, ...]
    random: bool = False
    constant: bool = False  # whether no float input has any bearing on its outputs
    backward: "Signature | None" = None
    dense: bool = False  # whether a kernel written by hand takes its inputs to be contiguous


class _Required:
    def __repr__(self) -> str:
        return "<required>"


# The default of an argument that has none, but follows one that has.
REQUIRED: Any = _Required()


class Operator:
    """What a generated function calls. A target fills it in once the op's library is loaded."""

    __slots__ = ("call", "direct", "draw", "functions", "next", "record", "signature", "torch")

    call: Callable[..., Any]  # converts any arguments, or says what is wrong with them
    functions: tuple[Callable[..., Any], ...]  # the generated ones

    # Shortcuts for PyTorch's tensors, with attributes that need no conversion.
    direct: Callable[..., Any]  # the compiled function, which gives the first output
    next: Callable[..., Any]  # gives each further output
    record: Callable[..., Any]  # a call that autograd sees
    draw: Callable[[], int]  # the source of random keys

    def __init__(self, signature: Signature) -> None:
        self.signature = signature
        self.torch: Any = _NoTorch


class _NoTorch:
    """Stands for `torch_ops`, which those shortcuts use, where they are closed."""

    TENSOR_TYPES = ()


def no_derivative(signature: Signature, order: int) -> str:
    """The message for a derivative that does not exist. `order` counts those that do."""
    which = ("a gradient", "a second derivative", "a third derivative")[order]
    remedy = "opgen derives two orders" if order == 2 else "add `backward: auto` to its spec"
    return f"{signature.name}: this op does not have {which}; {remedy}."


def no_gradient_for(signature: Signature, name: str) -> str:
    return f"{signature.name}: its backward entry has no gradient for `{name}`."


def visible(signature: Signature, results: Sequence[Any], intermediate: bool) -> Any:
    """One output comes bare."""
    shown = [
        x
        for x, output in zip(results, signature.outputs, strict=True)
        if intermediate or not output.intermediate
    ]
    return shown[0] if len(shown) == 1 else tuple(shown) or None


def flatten(values: Sequence[Any]) -> list[Any]:
    """The tensors among values that may be lists of them, or None."""
    return [x for value in values for x in (value if isinstance(value, list) else (value,)) if x is not None]
