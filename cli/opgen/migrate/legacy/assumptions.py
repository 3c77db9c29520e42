"""What legacy code asked at run time, and a phi kernel knows beforehand."""

from opgen.cxx.edits import (
    Tokens,
    as_operand,
    calls,
    code,
    find,
    follows,
    name_at,
    operand_start,
    replace,
    text_at,
    unwrapped,
)
from opgen.migrate.legacy.model import DENSE, FALSE, NOT_DENSE, TRUE

_DENSE_TYPES = ("Tensor", "LoDTensor", "DenseTensor")
_VARIABLE_KINDS = {"LOD_TENSOR": DENSE, "SELECTED_ROWS": NOT_DENSE, "LOD_TENSOR_ARRAY": NOT_DENSE}
_UNWRAPPERS = ("GetLoDTensorOrSelectedRowsValueFromVar", "GetMutableLoDTensorOrSelectedRowsValueFromVar")
_IS_CPU = {"kCPU": True, "kGPU": False, "CPUPlace": True, "GPUPlace": False}


def assume_dense(tokens: Tokens) -> bool:
    """A phi kernel's variables hold dense tensors. Returns whether the code had a path for other kinds."""
    had_other_kinds = False
    for call in calls(tokens, ("IsType", "Get", "GetMutable", *_UNWRAPPERS)):
        dense = bool(call.types) and name_at(call.types[0]).name in _DENSE_TYPES
        pointer = call.receiver if call.link == "->" else code("&_0", call.name, call.receiver)
        if call.name.text == "IsType" and call.types:
            had_other_kinds |= not dense
            new = code(TRUE if dense else FALSE, call.name)
        elif call.name.text in _UNWRAPPERS and call.arguments:
            had_other_kinds = True
            inner = unwrapped(call.arguments[0])
            is_pointer = "Mutable" in call.name.text or inner[0].text == "*"
            new = as_operand(inner[inner[0].text == "*" :] if is_pointer else code("&_0", call.name, inner))
        elif dense and not call.arguments and call.link in (".", "->"):
            value = code("(*_0)", call.name, call.receiver) if call.link == "->" else call.receiver
            new = as_operand(pointer) if call.name.text == "GetMutable" else value
        else:
            continue
        replace(tokens, call.start, call.end, new)
    for index in find(tokens, lambda text: text.removeprefix("VarType_Type_") in _VARIABLE_KINDS):
        kind = _VARIABLE_KINDS[tokens[index].text.removeprefix("VarType_Type_")]
        replace(tokens, operand_start(tokens, index), index + 1, code(kind, tokens[index]))
    for call in calls(tokens, ("is_npu_place", "is_mlu_place", "is_npu_pinned_place", "is_ipu_place")):
        replace(tokens, call.start, call.end, code(FALSE, call.name))
    return had_other_kinds


def assume_cpu(tokens: Tokens) -> None:
    """Settles a custom op's choice of device, since its CPU kernel is linked without the CUDA code."""
    for call in calls(tokens, ("is_cpu", "is_gpu", "is_xpu", "is_custom_device", "place")):
        if call.link != "." or call.arguments:
            continue
        if call.name.text != "place":
            replace(
                tokens, call.start, call.end, code(TRUE if call.name.text == "is_cpu" else FALSE, call.name)
            )
        elif text_at(tokens, call.end) in ("==", "!="):
            other = name_at(tokens, call.end + 1)
            if other.name in _IS_CPU and other.qualifier[:1] == ("paddle",):
                holds = _IS_CPU[other.name] == (tokens[call.end].text == "==")
                end = other.end + 2 * follows(tokens, other.end, "(", ")")
                replace(tokens, call.start, end, code(TRUE if holds else FALSE, call.name))
