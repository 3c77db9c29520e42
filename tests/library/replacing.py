"""Runs Paddle's own calls before and after their kernels are replaced. Each check needs a new process."""

from functools import partial
from itertools import islice

import numpy as np
import paddle
import paddle.nn.functional as F

import opgen
from library.compare import (
    PADDLE_IS_WRONG,
    PEERS,
    SHAPE,
    SPECS,
    Paddle,
    arguments,
    is_float,
    listed,
    mismatches,
    results,
    variants,
)

# Everything else in the library is replaced.
LEFT = "adamw_ argmax full_like uniform"
LEFT_WITH_GRADIENT = """cast sum leaky_relu softplus logit group_norm instance_norm rms_norm huber_loss
    gumbel_softmax fused_dropout_add fused_elemwise_activation fused_rotary_position_embedding"""
GRADIENT_LEFT = (
    "selu hardsigmoid scale lerp label_smooth mean max clip_by_norm kldiv_loss log_loss stack tril"
)


def with_fresh_gradients(function):
    """Paddle lets a gradient overwrite an incoming one that nobody else holds."""
    return lambda *args: [y * 1 if is_float(y) else y for y in listed(function(*args))]


def in_place(name):
    return lambda x, *rest: getattr(paddle._C_ops, f"{name}_")(x * 1, *rest)


def op_calls(name):
    """(a label, the results that Paddle gets wrong, a function that gives the results)"""
    peer = PEERS[name]

    def call(function, args, orders=1):
        return partial(results, Paddle, function, args, peer, min(peer.orders, orders))

    for variant in variants(name):
        wrong = PADDLE_IS_WRONG.get((name, variant), set())
        for dtype in ("float32", "float64"):
            args = arguments(name, dtype, variant)
            yield f"{variant} {dtype}", wrong, call(peer.paddle, args)
        args = arguments(name, "float32", variant, (3 * SHAPE[0], 20 * SHAPE[1]))
        yield f"{variant} large", wrong, call(with_fresh_gradients(peer.paddle), args)
    if peer.random:
        return
    args = arguments(name, "float32")
    yield "twice", set(), call(peer.paddle, args, 2)
    yield "empty", set(), call(peer.paddle, arguments(name, "float32", shape=(0, SHAPE[1])))
    if hasattr(paddle._C_ops, f"{name}_") and is_float(next(iter(args.values()))):
        yield "in place", set(), call(in_place(name), args)
    if [key for key, value in args.items() if isinstance(value, np.ndarray | list)] == [
        "x"
    ] and name != "stack":
        if name != "p_norm":  # Paddle's own gradient ends the process
            yield "0-D", set(), call(peer.paddle, args | {"x": np.array(0.7, "float32")})
        yield "strided", set(), call(lambda x, *rest: peer.paddle(x.T[::2], *rest), args)


def legacy(kind, axis):
    return lambda x, y: getattr(paddle._legacy_C_ops, f"elementwise_{kind}")(x, y, "axis", axis)


def statistics(x):
    """The intermediate outputs, which only a static program shows."""
    with paddle.pir_utils.IrGuard():
        program = paddle.static.Program()
        with paddle.static.program_guard(program):
            data = paddle.static.data("x", x.shape)
            norm = F.layer_norm(data, x.shape[2:]).get_defining_op()
        found = paddle.static.Executor().run(program, {"x": x}, norm.results())
    return {f"output {n}": (y.astype("float64"), y.dtype.name) for n, y in enumerate(found)}


def program_calls():
    """Calls through Paddle's public functions, which reach the same kernels in other ways."""
    rng = np.random.default_rng(0)

    def call(function, *shapes):
        args = {f"x{n}": rng.standard_normal(shape).astype("float32") for n, shape in enumerate(shapes)}
        return partial(results, Paddle, with_fresh_gradients(function), args, PEERS["add"], 1)

    def block(x, w):
        return F.softmax(F.gelu(F.layer_norm(x, [4], w, w) * x + w)) / (F.relu(x) + 1)

    labels = paddle.to_tensor([2, -100, 0])
    for kind in ("add", "sub", "mul", "div"):
        yield f"{kind} along an axis", call(legacy(kind, 1), (3, 3, 3), (3,))
    yield "to_static", call(paddle.jit.to_static(block, full_graph=True, backend=None), (3, 4), (4,))
    yield "layer_norm of two axes", call(lambda x, w: F.layer_norm(x, [3, 4], w.flatten()), (2, 3, 4), (3, 4))
    yield "statistics", partial(statistics, rng.standard_normal((2, 3, 4)).astype("float32"))
    yield "cross_entropy", call(lambda x: F.cross_entropy(x, labels), (3, 4))
    yield "int32 labels", call(lambda x: F.cross_entropy(x, labels.astype("int32"), reduction="none"), (3, 4))
    yield "mixed dtypes", call(lambda x, y: x * y.astype("float64") - x.astype("float16"), (3, 4), (4,))
    yield "one tensor twice", call(lambda x: (y := x * 1).add_(y) * x, (3, 4))
    yield "integers", call(lambda x: [paddle.scale(labels, 2.5), labels.clip(0), labels - 1], (1,))
    yield "complex", call(lambda x: (paddle.complex(x, x) * x + 1).abs(), (3,))


def attempt(run):
    try:
        return run()
    except (ValueError, RuntimeError, OSError, NotImplementedError) as error:
        return error


def check_library():
    report = opgen.load(SPECS, "paddle")
    assert not report.replaced
    calls = [(name, *call) for name, peer in PEERS.items() if peer.paddle for call in op_calls(name)]
    calls += [("", label, set(), run) for label, run in program_calls()]
    before = [attempt(run) for *_, run in calls]

    ops = opgen.load(SPECS, "paddle", replace_builtin=True)
    problems, compared = [], set()
    for name, reason in ops.replaced.items():
        # The registry holds our code for every float dtype, and none of Paddle's.
        (library,) = reason.partition(" run in ")[2].split(", ")
        assert library.startswith(f"lib{name.removesuffix('_grad')}-"), (name, reason)
    for (name, label, wrong, run), wanted in zip(calls, before, strict=True):
        if isinstance(wanted, Exception):
            assert name, (label, wanted)
            continue  # Paddle's kernel lacks this dtype, derivative or shape
        if isinstance(found := attempt(run), Exception):
            problems.append(f"{name} {label}: {found}")
            continue
        compared.add(name)
        differences = dict(mismatches(found, wanted, "float64"))
        differences |= {
            k: "has another dtype" for k in wanted.keys() & found.keys() if found[k][1] != wanted[k][1]
        }
        problems += [f"{name} {label}: {k} {why}" for k, why in differences.items() if k not in wrong]
    assert not problems, "\n".join(problems)
    assert {name for name in ops.replaced if name in PEERS} <= compared
    gradients = [f"{name}_grad" for name in f"{LEFT_WITH_GRADIENT} {GRADIENT_LEFT}".split()]
    assert ops.left.keys() == {*LEFT.split(), *LEFT_WITH_GRADIENT.split(), *gradients}, ops.left
    # Our gradient reads our mask.
    x = paddle.ones([1000])
    x.stop_gradient = False
    (out := F.dropout(x)).sum().backward()
    assert "dropout_grad" in ops.replaced and x.grad.tolist() == out.tolist() and 0.8 < out.mean() < 1.2


def check_transformer():
    import transformer

    def bits(function, *args):
        x = paddle.to_tensor(
            np.random.default_rng(0).standard_normal((64, 32), "float32"), stop_gradient=False
        )
        out = listed(function(x, *args))[-1]
        return [y.numpy().tobytes() for y in (out, *paddle.grad(out, x, out.detach()))]

    def curve():
        return list(islice(transformer.train(4, 16, 32, 16), 40))

    calls = {
        "gelu": (False,),
        "softmax": (-1,),
        "layer_norm": (None, None, 1e-5, 1),
        "cross_entropy_with_softmax": (paddle.zeros([64, 1], "int64"), False, True, True, -100, -1),
    }
    before = curve()
    own = {name: bits(PEERS[name].paddle, *args) for name, args in calls.items()}
    ops = opgen.load(SPECS, "paddle", ops=transformer.OPS, replace_builtin=True)
    for name, args in calls.items():
        # The last bits tell whose kernel has run, forward and backward.
        found = bits(PEERS[name].paddle, *args)
        assert found == bits(ops[name], *args), name
        assert all(new != old for new, old in zip(found, own[name], strict=True)), name
    after = curve()
    assert after != before and after[-1] < after[0] / 10
    np.testing.assert_allclose(after, before, rtol=1e-4)
    print(f"the losses differ by at most {np.max(np.abs(np.divide(after, before) - 1)):.1e} of their value")
