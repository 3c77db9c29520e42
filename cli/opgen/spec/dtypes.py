"""Element types, with their spellings in phi."""

from typing import NamedTuple

from opgen.diagnostics import nearest


class DType(NamedTuple):
    name: str
    kind: str  # bool, int, float, complex or other
    size: int
    cpp: str  # as written in a registration
    number: int  # the value of phi::DataType

    @property
    def enum(self) -> str:
        return f"DataType::{self.name.upper()}"


DTYPES = {
    dtype.name: dtype
    for dtype in (
        DType("bool", "bool", 1, "bool", 1),
        DType("uint8", "int", 1, "uint8_t", 2),
        DType("int8", "int", 1, "int8_t", 3),
        DType("uint16", "other", 2, "uint16_t", 4),
        DType("int16", "int", 2, "int16_t", 5),
        DType("uint32", "other", 4, "uint32_t", 6),
        DType("int32", "int", 4, "int", 7),
        DType("uint64", "other", 8, "uint64_t", 8),
        DType("int64", "int", 8, "int64_t", 9),
        DType("float16", "float", 2, "phi::dtype::float16", 15),
        DType("bfloat16", "float", 2, "phi::dtype::bfloat16", 16),
        DType("float32", "float", 4, "float", 10),
        DType("float64", "float", 8, "double", 11),
        DType("complex64", "complex", 8, "phi::dtype::complex<float>", 12),
        DType("complex128", "complex", 16, "phi::dtype::complex<double>", 13),
        DType("pstring", "other", 0, "phi::dtype::pstring", 14),
        DType("float8_e4m3fn", "other", 1, "phi::dtype::float8_e4m3fn", 17),
        DType("float8_e5m2", "other", 1, "phi::dtype::float8_e5m2", 18),
    )
}

# What a formula can compute with.
COMPUTE_DTYPES = tuple(name for name, dtype in DTYPES.items() if dtype.kind in ("bool", "int", "float"))
FLOAT_DTYPES = tuple(name for name, dtype in DTYPES.items() if dtype.kind == "float")

_NICKNAMES = {
    "bf16": "bfloat16",
    "double": "float64",
    "float": "float32",
    "fp16": "float16",
    "fp32": "float32",
    "fp64": "float64",
    "half": "float16",
    "int": "int32",
    "long": "int64",
}


def canonical_dtype(word: str) -> str | None:
    return word.lower() if word.lower() in DTYPES else None


def guess_dtype(word: str) -> str | None:
    """What an unknown word was probably meant to be."""
    return _NICKNAMES.get(word.lower()) or nearest(word.rpartition("::")[2], DTYPES)
