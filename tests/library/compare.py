"""Runs a function of an op's arguments under a framework's autograd, and compares the results."""

import sys
from pathlib import Path

import numpy as np
import torch

ROOT = Path(__file__).parents[2]
SPECS = ROOT / "op_specs"
sys.path.append(str(ROOT / "benchmarks"))

import peers  # noqa: E402

PEERS = peers.PEERS
SHAPE = (12, 24)
# Relative to the largest element. A `float` attribute has a float32's digits, even beside float64 tensors.
TOLERANCE = {"float16": 2e-3, "bfloat16": 1.6e-2, "float32": 1e-5, "float64": 2e-7}

# For an op and a variant, the results that Paddle's kernel gets wrong. docs/differences.md describes each.
PADDLE_IS_WRONG = {
    ("mish", 1): {"derivative 1 in x"},
    ("group_norm", 1): {"derivative 1 in x"},
    ("group_norm", 3): {"derivative 1 in x"},
    ("cross_entropy_with_softmax", 3): {"derivative 1 in input"},
    ("sgd_", 1): {"output 1"},
    ("momentum_", 1): {"output 2"},
    ("momentum_", 3): {"output 0", "output 1"},
    ("adamw_", 1): {"output 5"},
    ("adamw_", 4): {"output 0"},
    ("fused_elemwise_activation", 3): {"output 0", "derivative 1 in x", "derivative 1 in y"},
}
FLOAT32_ONLY_IN_PADDLE = ("clip_by_norm", "log_loss")


def listed(value):
    return list(value) if isinstance(value, list | tuple) else [value]


def dtype_name(x):
    return str(x.dtype).rpartition(".")[2]


def is_float(x):
    return hasattr(x, "dtype") and "float" in dtype_name(x)


def arguments(name, dtype, variant=0, shape=SHAPE):
    return PEERS[name].arguments(shape, dtype, np.random.default_rng(variant), variant)


def variants(name):
    return range(PEERS[name].random, len(PEERS[name].variants) + 1)


def widened(args):
    return peers.map_arrays(args, lambda x: x.astype("float64") if is_float(x) else x)


class Torch:
    convert = staticmethod(peers.to_torch)

    @staticmethod
    def track(x):
        x.requires_grad_()

    @staticmethod
    def is_tracked(x):
        return x.requires_grad

    @staticmethod
    def grad(outputs, inputs, weights, again):
        weights = [
            torch.tensor(w).to(y.dtype) if isinstance(w, np.ndarray) else w
            for w, y in zip(weights, outputs, strict=True)
        ]
        return torch.autograd.grad(outputs, inputs, weights, create_graph=again, allow_unused=True)

    @staticmethod
    def numpy(x):
        return x.detach().double().numpy(force=True)


class Paddle:
    convert = staticmethod(peers.to_paddle)

    @staticmethod
    def track(x):
        x.stop_gradient = False

    @staticmethod
    def is_tracked(x):
        return not x.stop_gradient

    @staticmethod
    def grad(outputs, inputs, weights, again):
        import paddle

        weights = [
            paddle.to_tensor(w).astype(y.dtype) if isinstance(w, np.ndarray) else w
            for w, y in zip(weights, outputs, strict=True)
        ]
        return paddle.grad(outputs, inputs, weights, create_graph=again, allow_unused=True)

    @staticmethod
    def numpy(x):
        return x.astype("float64").numpy() if x._is_initialized() else None


def results(framework, function, args, peer, orders):
    """{label: (elements, dtype)} for the outputs and for their derivatives up to an order."""
    tensors = framework.convert(args)
    inputs = {
        f"{name}{number or ''}": x
        for name, value in tensors.items()
        for number, x in enumerate(listed(value))
        if orders and is_float(x) and name not in peer.constant
    }
    for x in inputs.values():
        framework.track(x)
    values = dict(enumerate(listed(function(*tensors.values()))))
    found = {f"output {number}": y for number, y in values.items()}
    # Of cross_entropy_with_softmax's two outputs, the loss alone is differentiable.
    values = {number: y for number, y in values.items() if peer.orders != 1 or number == len(values) - 1}
    for order in range(1, orders + 1):
        live = {key: y for key, y in values.items() if is_float(y) and framework.is_tracked(y)}
        if not live or not inputs:
            break
        # Eighths are exact in every dtype.
        weights = [
            np.asarray(np.random.default_rng([order, *str(key).encode()]).integers(-8, 9, tuple(y.shape)) / 8)
            for key, y in live.items()
        ]
        if order < orders:
            # The incoming gradients are inputs of the first derivative too.
            weights = [framework.convert({"": w})[""] for w in weights]
            weights = [w.to(y.dtype) for w, y in zip(weights, live.values(), strict=True)]
            for weight in weights:
                framework.track(weight)
        grads = framework.grad(list(live.values()), list(inputs.values()), weights, order < orders)
        values = dict(zip(inputs, grads, strict=True))
        found |= {f"derivative {order} in {name}": grad for name, grad in values.items()}
        inputs |= {f"the gradient of output {key}": w for key, w in zip(live, weights, strict=True)}
    arrays = {label: (framework.numpy(x), dtype_name(x)) for label, x in found.items() if x is not None}
    return {label: pair for label, pair in arrays.items() if pair[0] is not None}


def mismatches(found, wanted, dtype):
    """Each label at which `found` is not `wanted`, and how. A derivative that is missing stands for zeros."""
    for label, (expected, _) in wanted.items():
        if label not in found and label.startswith("output"):
            yield label, "is missing"
            continue
        actual, own = found.get(label, (np.zeros_like(expected), dtype))
        if actual.shape != expected.shape:
            yield label, f"has the shape {actual.shape}, not {expected.shape}"
            continue
        narrowest = max(TOLERANCE.get(pair[1], 0) for pair in found.values())
        # A derivative may start from a rounded output.
        slack = (1 if label.startswith("output") else 2) * ("float" in own)
        largest = np.max(np.abs(expected), initial=0, where=np.isfinite(expected))
        limit = slack * max(narrowest, TOLERANCE[dtype]) * largest + 1e-12
        if (wrong := ~np.isclose(actual, expected, rtol=0, atol=limit, equal_nan=True)).any():
            yield (
                label,
                f"is {actual[wrong][0]}, not {expected[wrong][0]}; {wrong.sum()} of {wrong.size} differ",
            )
