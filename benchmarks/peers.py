"""For each op of the library: typical arguments, and the same op in PyTorch and in Paddle.

    peer = PEERS["gelu"]
    args = peer.arguments((512, 1024), "float32", np.random.default_rng(0))  # every argument, in order
    peer.torch(*to_torch(args).values())
    peer.paddle(*to_paddle(args).values())

Both functions take the op's own arguments by position, and give its outputs that are not intermediate.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
import torch
import torch.nn.functional as F
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

Arguments = dict[str, Any]


class Draw:
    """Makes tensors of one dtype, by default of the shape (rows, columns)."""

    def __init__(self, shape: tuple[int, int], dtype: str, rng: np.random.Generator) -> None:
        self.rows, self.columns = self.shape = shape
        self.dtype, self.rng = dtype, rng
        self.wide = "float64" if dtype == "float64" else "float32"

    def array(self, values: Any, dtype: str | None = None) -> np.ndarray:
        name = dtype or self.dtype
        return np.asarray(values).astype(ml_dtypes.bfloat16 if name == "bfloat16" else name)

    def normal(self, *shape: int, dtype: str | None = None) -> np.ndarray:
        return self.array(2 * self.rng.standard_normal(shape or self.shape), dtype)

    def unit(self, *shape: int, dtype: str | None = None) -> np.ndarray:
        return self.array(self.rng.uniform(0.05, 0.95, shape or self.shape), dtype)

    def indices(self, limit: int, *shape: int) -> np.ndarray:
        return self.rng.integers(0, max(limit, 1), shape or self.shape)

    def images(self) -> tuple[int, ...]:
        """[samples, channels, height, width]"""
        channels, height = math.gcd(self.rows, 32), math.gcd(self.columns, 4)
        return self.rows // channels, channels, height, self.columns // height

    def scores(self) -> tuple[int, ...]:
        """[batch, heads, queries, keys]"""
        batch = math.gcd(self.rows, 2)
        heads = math.gcd(self.rows // batch, 8)
        return batch, heads, self.rows // batch // heads, self.columns

    def heads(self) -> tuple[int, ...]:
        """[batch, time, heads, features], with an even number of features."""
        batch, features = math.gcd(self.rows, 2), 2 * math.gcd(max(self.columns // 2, 1), 64)
        return batch, self.rows // batch, max(self.columns // features, 1), features


# Arguments, or a function that draws them.
Recipe = Arguments | Callable[[Draw], Arguments]


class Peer(NamedTuple):
    typical: Callable[[Draw], Arguments]
    torch: Callable[..., Any]
    paddle: Callable[..., Any] | None  # None where Paddle has no CPU kernel
    variants: tuple[Recipe, ...] = ()  # each replaces some of the typical arguments
    constant: tuple[str, ...] = ()  # float inputs that get no gradient
    orders: int = 2  # of derivative
    random: bool = False  # with the typical arguments; no variant is
    broadcasts: bool = False  # whether `y` may be a row or a column

    def arguments(
        self, shape: tuple[int, int], dtype: str, rng: np.random.Generator, variant: int = 0
    ) -> Arguments:
        """Variant 0 is the typical call, and the others count from 1."""
        draw = Draw(shape, dtype, rng)
        changes = ({}, *self.variants)[variant]
        return self.typical(draw) | (changes(draw) if callable(changes) else changes)


def map_arrays(args: Arguments, convert: Callable[[np.ndarray], Any]) -> Arguments:
    def converted(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(converted, value))
        return convert(value) if isinstance(value, np.ndarray) else value

    return {name: converted(value) for name, value in args.items()}


def _exact(x: np.ndarray) -> np.ndarray:
    return x.astype("float32") if x.dtype.name == "bfloat16" else x


def to_torch(args: Arguments, device: str = "cpu") -> Arguments:
    return map_arrays(
        args, lambda x: torch.tensor(_exact(x), dtype=getattr(torch, x.dtype.name), device=device)
    )


def to_paddle(args: Arguments) -> Arguments:
    import paddle

    return map_arrays(args, lambda x: paddle.to_tensor(_exact(x)).astype(x.dtype.name))


def _builtin(name: str) -> Callable[..., Any]:
    def call(*args: Any) -> Any:
        import paddle

        return getattr(paddle._C_ops, name)(*args)

    return call


def _paddle_dtype(name: str | None) -> Any:
    from paddle.base import core

    return getattr(core.DataType, (name or "undefined").upper())


def _paddle_cpu() -> Any:
    import paddle

    return paddle.CPUPlace()


def _torch_dtype(name: str | None) -> Any:
    return name and getattr(torch, name)


PEERS: dict[str, Peer] = {}


def _add(name: str, typical: Callable[[Draw], Arguments], peer: Any, *variants: Recipe, **rest: Any) -> None:
    PEERS[name] = Peer(typical, peer, rest.pop("paddle", _builtin(name)), variants, **rest)


def _x(**attributes: Any) -> Callable[[Draw], Arguments]:
    return lambda t: {"x": t.normal(), **attributes}


def _xy(t: Draw) -> Arguments:
    return {"x": t.normal(), "y": t.normal()}


# Activations

_add("relu", _x(), F.relu)
_add("relu6", _x(), F.relu6, lambda t: {"x": t.array(t.normal() * 3)})
_add("leaky_relu", _x(negative_slope=0.02), F.leaky_relu, {"negative_slope": -1.5})
_add("elu", _x(alpha=1.0), F.elu, {"alpha": -0.5})
_add(
    "selu",
    _x(scale=1.0507009873554805, alpha=1.6732632423543772),
    lambda x, scale, alpha: F.selu(x) if scale == 1.0507009873554805 else scale * F.elu(x, alpha),
    {"scale": 1.5, "alpha": 0.5},
)
_add("celu", _x(alpha=1.0), F.celu, {"alpha": 2.5})
_add(
    "gelu",
    _x(approximate=False),
    lambda x, approximate: F.gelu(x, approximate="tanh" if approximate else "none"),
    {"approximate": True},
)
_add("silu", _x(), F.silu)
_add("swish", _x(), F.silu)
_add(
    "mish",
    _x(lambda_=20.0),
    lambda x, limit: F.mish(x) if limit >= 20 else x * F.softplus(x, 1, limit).tanh(),
    {"lambda_": 1.25},
)
_add("softplus", _x(beta=1.0, threshold=20.0), F.softplus, {"beta": 2.0, "threshold": 2.5})
_add("softsign", _x(), F.softsign)
_add("softshrink", _x(threshold=0.5), F.softshrink, {"threshold": 1.5})
_add("hardshrink", _x(threshold=0.5), F.hardshrink, {"threshold": 1.5})
_add("hardtanh", _x(t_min=-1.0, t_max=1.0), F.hardtanh, {"t_min": 0.5, "t_max": 3.0})
_add(
    "hardsigmoid",
    _x(slope=1 / 6, offset=0.5),
    lambda x, slope, offset: F.hardsigmoid(x) if slope == 1 / 6 else F.hardtanh(x * slope + offset, 0, 1),
    {"slope": 0.25, "offset": 0.25},
)
_add("hardswish", _x(), F.hardswish)
_add("logsigmoid", _x(), F.logsigmoid)
_add("tanh_shrink", _x(), F.tanhshrink)
_add("thresholded_relu", _x(threshold=1.0, value=0.0), F.threshold, {"threshold": -0.5, "value": 2.0})
_add("stanh", _x(scale_a=0.67, scale_b=1.7159), lambda x, a, b: b * torch.tanh(a * x))
_add(
    "logit",
    lambda t: {"x": t.unit(), "eps": 1e-6},
    lambda x, eps: torch.logit(x, eps or None),
    {"eps": 0.25},
    {"eps": 0.0},
)
_add("sigmoid", _x(), torch.sigmoid)


def _prelu(x, alpha, data_format, mode):
    if mode == "element" or (mode == "channel" and data_format == "NHWC"):
        return torch.where(x > 0, x, alpha * x)
    return F.prelu(x, alpha)


_add(
    "prelu",
    lambda t: {
        "x": t.normal(*t.images()),
        "alpha": t.unit(t.images()[1]),
        "data_format": "NCHW",
        "mode": "channel",
    },
    _prelu,
    lambda t: {"alpha": t.unit(1), "mode": "all"},
    lambda t: {"alpha": t.unit(t.images()[3]), "data_format": "NHWC"},
    lambda t: {"alpha": t.unit(1, *t.images()[1:]), "mode": "element"},
)


def _swiglu(x, y):
    x, y = x.chunk(2, -1) if y is None else (x, y)
    return F.silu(x) * y


_add("swiglu", _xy, _swiglu, lambda t: {"x": t.normal(t.rows, 2 * t.columns), "y": None})

# Elementwise

_BROADCASTS = (
    lambda t: {"y": t.unit(t.columns)},
    lambda t: {"x": t.normal(t.columns)},
    lambda t: {"x": t.normal(t.rows, 1), "y": t.unit(2, 1, t.columns)},
    lambda t: {"y": t.array(1.5)},
)


def _integers(*names: str) -> Callable[[Draw], Arguments]:
    return lambda t: {name: t.indices(200) - 100 for name in names}


for _name in ("add", "subtract", "multiply", "maximum", "minimum"):
    _add(_name, _xy, getattr(torch, _name), *_BROADCASTS, _integers("x", "y"), broadcasts=True)
_add(
    "divide",
    lambda t: {"x": t.normal(), "y": t.array(t.unit() + 1)},
    torch.divide,
    *_BROADCASTS[1::2],
    broadcasts=True,
)
_add(
    "pow",
    _x(y=2.0),
    torch.pow,
    {"y": 3},
    *(lambda t, y=y: {"x": t.array(t.unit() + 0.5), "y": y} for y in (0.5, -1.5, 1, 0)),
)
_add(
    "scale",
    _x(scale=1.5, bias=0.25, bias_after_scale=True),
    lambda x, scale, bias, after: x * scale + bias if after else (x + bias) * scale,
    {"bias_after_scale": False},
    lambda t: _integers("x")(t) | {"scale": 3, "bias": -2},
)
_add("clip", _x(min=-1.0, max=1.5), torch.clamp, lambda t: _integers("x")(t) | {"min": -7, "max": 30})
_add(
    "cast",
    lambda t: {"x": t.normal(), "dtype": "float16" if t.dtype == "float32" else "float32"},
    lambda x, dtype: x.to(_torch_dtype(dtype)),
    {"dtype": "int32"},
    {"dtype": "bool"},
    lambda t: _integers("x")(t) | {"dtype": "float64"},
    paddle=lambda x, dtype: _builtin("cast")(x, _paddle_dtype(dtype)),
)
_add(
    "where",
    lambda t: {"condition": t.indices(2) == 0, **_xy(t)},
    torch.where,
    _integers("x", "y"),
)
_add(
    "lerp",
    lambda t: {**_xy(t), "weight": t.unit()},
    torch.lerp,
    lambda t: {"weight": t.array(0.25)},
    lambda t: {"y": t.normal(t.columns), "weight": t.normal(t.rows, 1)},
    broadcasts=True,
)
_add(
    "label_smooth",
    lambda t: {"label": t.unit(), "prior_dist": None, "epsilon": 0.1},
    lambda label, prior, share: (
        (1 - share) * label + share * (1 / label.shape[-1] if prior is None else prior)
    ),
    lambda t: {"prior_dist": t.unit(1, t.columns)},
)

# Reductions

_AXES = ({"axis": [0], "keepdim": True}, {"axis": []}, {"axis": [-1, 0], "keepdim": True})


def _dims(x, axes):
    return axes or list(range(x.ndim))


_add(
    "sum",
    _x(axis=[-1], dtype=None, keepdim=False),
    lambda x, axis, dtype, keepdim: x.sum(_dims(x, axis), keepdim, dtype=_torch_dtype(dtype)),
    *_AXES,
    {"dtype": "float64"},
    _integers("x"),
    lambda t: {"x": t.indices(2) == 0},
    paddle=lambda x, axis, dtype, keepdim: _builtin("sum")(x, axis, _paddle_dtype(dtype), keepdim),
)
_add("mean", _x(axis=[-1], keepdim=False), lambda x, axis, keepdim: x.mean(_dims(x, axis), keepdim), *_AXES)
_add("max", _x(axis=[-1], keepdim=False), torch.amax, *_AXES, _integers("x"))
_add(
    "logsumexp",
    _x(axis=[-1], keepdim=False, reduce_all=False),
    lambda x, axis, keepdim, every: x.logsumexp(_dims(x, [] if every else axis), keepdim),
    *_AXES,
    {"axis": [0, 1], "reduce_all": True},
)
_add(
    "p_norm",
    _x(porder=2.0, axis=-1, epsilon=1e-12, keepdim=False, asvector=False),
    lambda x, order, axis, _, keepdim, flat: torch.linalg.vector_norm(
        x, order, None if flat else axis, keepdim
    ),
    {"axis": 0, "keepdim": True},
    {"asvector": True},
    {"asvector": True, "keepdim": True, "porder": 3.0},
    *({"porder": order} for order in (1.0, math.inf, -math.inf, 0.0)),
    *(lambda t, order=order: {"x": t.array(-1 - t.unit()), "porder": order} for order in (0.75, -2.0)),
)
_add("squared_l2_norm", _x(), lambda x: x.square().sum().reshape(1))
_add(
    "argmax",
    _x(axis=-1, keepdims=False, flatten=False, dtype="int64"),
    lambda x, axis, keep, flat, dtype: x.argmax(None if flat else axis, keep).to(_torch_dtype(dtype)),
    {"axis": 0, "keepdims": True, "dtype": "int32"},
    {"flatten": True},
    {"flatten": True, "keepdims": True},
    _integers("x"),
    paddle=lambda x, axis, keep, flat, dtype: x.argmax(None if flat else axis, keep, dtype),
    orders=0,
)
_add("softmax", _x(axis=-1), torch.softmax, {"axis": 0})
_add("log_softmax", _x(axis=-1), torch.log_softmax, {"axis": 0})
_add(
    "clip_by_norm",
    _x(max_norm=8.0),
    lambda x, limit: x * (limit / torch.linalg.vector_norm(x)).clamp(max=1),
    {"max_norm": 1e4},
)

# Norms


def _affine(t: Draw, size: int, dtype: str | None = None) -> Arguments:
    return {"scale": t.unit(size, dtype=dtype), "bias": t.normal(size, dtype=dtype)}


def _norm_variants(size: Callable[[Draw], int]) -> tuple[Recipe, ...]:
    return (
        {"scale": None, "bias": None},
        {"bias": None},
        {"scale": None},
        lambda t: _affine(t, size(t), t.wide),
    )


def _scale(scale, bias):
    """PyTorch cannot always differentiate a norm that has a bias alone."""
    return torch.ones_like(bias) if scale is None and bias is not None else scale


def _layer_norm(x, scale, bias, epsilon, axis):
    shape, scale = x.shape[axis:], _scale(scale, bias)
    return F.layer_norm(x, shape, *(t if t is None else t.view(shape) for t in (scale, bias)), epsilon)


_add(
    "layer_norm",
    lambda t: {"x": t.normal(), **_affine(t, t.columns), "epsilon": 1e-5, "begin_norm_axis": 1},
    _layer_norm,
    *_norm_variants(lambda t: t.columns),
    lambda t: {"x": t.normal(*t.images()), "begin_norm_axis": 2, "epsilon": 1e-3},
)


def _rms_norm(x, bias, residual, weight, norm_bias, epsilon, axis, *_):
    for term in (residual, bias if bias is None else bias.view(x.shape[axis:])):
        x = x if term is None else x + term
    out = F.rms_norm(x, x.shape[axis:], weight.view(x.shape[axis:]), epsilon)
    return out if norm_bias is None else out + norm_bias.view(x.shape[axis:]), None if residual is None else x


_add(
    "rms_norm",
    lambda t: {
        **{
            "x": t.normal(),
            "bias": None,
            "residual": None,
            "norm_weight": t.unit(t.columns),
            "norm_bias": None,
        },
        **{"epsilon": 1e-6, "begin_norm_axis": 1, "quant_scale": -1.0, "quant_round_type": 0},
        **{"quant_max_bound": 0.0, "quant_min_bound": 0.0},
    },
    _rms_norm,
    lambda t: {"bias": t.normal(t.columns), "residual": t.normal(), "norm_bias": t.normal(t.columns)},
    lambda t: {
        "x": t.normal(*t.images()),
        "begin_norm_axis": 2,
        "norm_weight": t.unit(t.columns, dtype=t.wide),
    },
    paddle=None,
)


def _group_norm(x, scale, bias, epsilon, groups, data_format):
    axis, scale = 1 if data_format == "NCHW" else -1, _scale(scale, bias)
    return F.group_norm(x.movedim(axis, 1).contiguous(), groups, scale, bias, epsilon).movedim(1, axis)


def _image_norm(t: Draw) -> Arguments:
    return {"x": t.normal(*t.images()), **_affine(t, t.images()[1]), "epsilon": 1e-5}


_add(
    "group_norm",
    lambda t: {**_image_norm(t), "groups": max(t.images()[1] // 2, 1), "data_format": "NCHW"},
    _group_norm,
    *_norm_variants(lambda t: t.images()[1]),
    lambda t: {"x": np.moveaxis(t.normal(*t.images()), 1, -1).copy(), "data_format": "NHWC"},
)
_add(
    "instance_norm",
    _image_norm,
    lambda x, scale, bias, epsilon: F.instance_norm(x, weight=_scale(scale, bias), bias=bias, eps=epsilon),
    *_norm_variants(lambda t: t.images()[1]),
)

# Losses

_add(
    "bce_loss",
    lambda t: {"input": t.unit(), "label": t.unit()},
    lambda input, label: F.binary_cross_entropy(input, label, reduction="none"),
    constant=("label",),
)
_add(
    "huber_loss",
    lambda t: {"input": t.normal(), "label": t.normal(), "delta": 1.0},
    lambda input, label, delta: F.huber_loss(input, label, "none", delta),
    {"delta": 2.5},
)
_add(
    "kldiv_loss",
    lambda t: {"x": t.normal(), "label": t.unit(), "reduction": "batchmean", "log_target": False},
    lambda x, label, reduction, log: F.kl_div(x, label, reduction=reduction, log_target=log),
    {"reduction": "none"},
    {"reduction": "sum"},
    {"reduction": "mean", "log_target": True},
)
_add(
    "log_loss",
    lambda t: {
        "input": t.unit(t.rows * t.columns, 1),
        "label": t.unit(t.rows * t.columns, 1),
        "epsilon": 1e-4,
    },
    lambda p, label, epsilon: -label * torch.log(p + epsilon) - (1 - label) * torch.log(1 - p + epsilon),
)


def _logit_loss(x, label, weight, normalize, ignore_index):
    if weight is None:
        loss = F.binary_cross_entropy_with_logits(x, label, reduction="none")
    else:
        loss = (1 - label) * x - weight * F.logsigmoid(x)
    kept = label != ignore_index
    return loss * kept / kept.sum() if normalize else loss * kept


_add(
    "sigmoid_cross_entropy_with_logits",
    lambda t: {
        "x": t.normal(),
        "label": t.unit(),
        "pos_weight": None,
        "normalize": False,
        "ignore_index": -100,
    },
    _logit_loss,
    lambda t: {"pos_weight": t.array(t.unit() * 3)},
    lambda t: {"label": t.array(t.indices(3)), "ignore_index": 2},
    lambda t: {"label": t.array(t.indices(3)), "ignore_index": 2, "normalize": True},
    constant=("label", "pos_weight"),
)


def _cross_entropy(input, label, soft_label, use_softmax, _, ignore_index, axis):
    logs = input.log_softmax(axis) if use_softmax else input.log()
    if soft_label:
        loss = -(label * logs).sum(axis)
    else:
        loss = F.nll_loss(
            logs.movedim(axis, 1), label.squeeze(axis), ignore_index=ignore_index, reduction="none"
        )
    return logs.detach().exp(), loss.unsqueeze(axis)


def _weights(t: Draw) -> np.ndarray:
    values = t.unit(dtype="float64")
    return t.array(values / values.sum(-1, keepdims=True))


_add(
    "cross_entropy_with_softmax",
    lambda t: {
        **{"input": t.normal(), "label": t.indices(t.columns, t.rows, 1), "soft_label": False},
        **{"use_softmax": True, "numeric_stable_mode": True, "ignore_index": -100, "axis": -1},
    },
    _cross_entropy,
    lambda t: {"label": t.indices(min(t.rows, 3), 1, t.columns), "ignore_index": 1, "axis": 0},
    lambda t: {"label": _weights(t), "soft_label": True},
    lambda t: {"label": t.unit(), "soft_label": True},
    lambda t: {"input": _weights(t), "use_softmax": False},
    lambda t: {"input": _weights(t), "label": _weights(t), "soft_label": True, "use_softmax": False},
    constant=("label",),
    orders=1,
)

# Optimisers


def _with_master(*state: str) -> Callable[[Draw], Arguments]:
    def recipe(t: Draw) -> Arguments:
        master = t.normal(dtype=t.wide)
        wide = {name: t.unit(dtype=t.wide) for name in state}
        return {"param": t.array(master), "master_param": master, "multi_precision": True, **wide}

    return recipe


def _stepped(param, master):
    return param if master is None else param.copy_(master)


def _sgd(param, rate, grad, master, _):
    (param if master is None else master).sub_(grad, alpha=rate.item())
    return _stepped(param, master), master


def _momentum(param, grad, velocity, rate, master, mu, nesterov, method, decay, _, rescale):
    weight = param if master is None else master
    grad = grad.to(weight.dtype) if rescale == 1 else grad.to(weight.dtype) * rescale
    options = {"weight_decay": decay if method else 0, "momentum": mu, "dampening": 0, "nesterov": nesterov}
    sgd([weight], [grad], [velocity], fused=True, lr=rate.item(), maximize=False, **options)
    return _stepped(param, master), velocity, master


def _adamw(param, grad, rate, first, second, power1, power2, master, skip, beta1, beta2, epsilon, *rest):
    ratio, decay, with_decay, *_, global_powers = rest
    weight = param if master is None else master
    if skip is None or not skip.item():
        done = torch.tensor(round(math.log(power1.item(), beta1)) - 1.0, device=param.device)
        options = {"beta1": beta1, "beta2": beta2, "eps": epsilon, "weight_decay": decay * with_decay}
        state = [weight], [grad.to(weight.dtype)], [first], [second], [], [done]
        adamw(*state, fused=True, lr=rate.item() * ratio, amsgrad=False, maximize=False, **options)
        if not global_powers:
            power1.mul_(beta1), power2.mul_(beta2)
    return _stepped(param, master), first, second, power1, power2, master


def _paddle_adamw(*args: Any) -> Any:
    """The installed Paddle's has AMSGrad's state as well."""
    results = _builtin("adamw_")(*args[:5], None, *args[5:], False)
    return *results[:3], *results[4:]


def _rate(t: Draw) -> Arguments:
    return {"learning_rate": t.array([0.125], t.wide)}


_add(
    "sgd_",
    lambda t: {
        "param": t.normal(),
        **_rate(t),
        "grad": t.normal(),
        "master_param": None,
        "multi_precision": False,
    },
    _sgd,
    _with_master(),
    orders=0,
)
_add(
    "momentum_",
    lambda t: {
        **{"param": t.normal(), "grad": t.normal(), "velocity": t.normal(), **_rate(t), "master_param": None},
        **{"mu": 0.9, "use_nesterov": False, "regularization_method": "", "regularization_coeff": 0.0},
        **{"multi_precision": False, "rescale_grad": 1.0},
    },
    _momentum,
    _with_master("velocity"),
    {"use_nesterov": True, "regularization_method": "l2_decay", "regularization_coeff": 0.25},
    {"rescale_grad": 0.5},
    orders=0,
)
_add(
    "adamw_",
    lambda t: {
        **{"param": t.normal(), "grad": t.normal(), **_rate(t), "moment1": t.normal(), "moment2": t.unit()},
        **{"beta1_pow": t.array([0.9**50], t.wide), "beta2_pow": t.array([0.999**50], t.wide)},
        **{"master_param": None, "skip_update": None, "beta1": 0.9, "beta2": 0.999, "epsilon": 1e-8},
        **{"lr_ratio": 1.0, "coeff": 0.01, "with_decay": True, "lazy_mode": False},
        **{"min_row_size_to_use_multithread": 1000, "multi_precision": False, "use_global_beta_pow": False},
    },
    _adamw,
    _with_master("moment1", "moment2"),
    {"with_decay": False, "use_global_beta_pow": True, "skip_update": np.array([False])},
    {"skip_update": np.array([True])},
    {"lr_ratio": 0.5, "coeff": 0.5, "epsilon": 0.25},
    paddle=_paddle_adamw,
    orders=0,
)

# Layout and fused ops

_add(
    "stack",
    lambda t: {"x": [t.normal() for _ in range(3)], "axis": 0},
    torch.stack,
    {"axis": -1},
    lambda t: {"x": [t.indices(9)], "axis": 1},
)
_add(
    "tril",
    _x(diagonal=0),
    torch.tril,
    {"diagonal": -2},
    lambda t: {"x": t.indices(9, 2, 3, 5), "diagonal": 1},
)


def _dropout(x, _seed_tensor, p, is_test, mode, *_):
    out = F.dropout(x, p, not is_test)
    return out if mode == "upscale_in_train" else out * (1 - p)


_DROPOUT = {
    "seed_tensor": None,
    "p": 0.25,
    "is_test": False,
    "mode": "upscale_in_train",
    "seed": 0,
    "fix_seed": False,
}
_CERTAIN = ({"p": 0.0}, {"p": 1.0}, {"is_test": True}, {"is_test": True, "mode": "downgrade_in_infer"})
_add("dropout", _x(**_DROPOUT), _dropout, *_CERTAIN, random=True)
_add(
    "fused_dropout_add",
    lambda t: _xy(t) | _DROPOUT,
    lambda x, y, *rest: _dropout(x, *rest) + y,  # PyTorch has no seed_offset
    *_CERTAIN,
    paddle=None,
    random=True,
)
_add(
    "fused_softmax_mask",
    lambda t: {"x": t.normal(*t.scores()), "mask": t.normal(t.scores()[0], 1, *t.scores()[2:])},
    lambda x, mask: torch.softmax(x + mask, -1),
    constant=("mask",),
)


def _rotary(q, k, v, sin, cos, positions, neighbours, time_major, base):
    time, features = q.shape[0 if time_major else 1], q.shape[3]
    positions = torch.arange(time, device=q.device)[None] if positions is None else positions
    if sin is None:
        speed = base ** -(torch.arange(0, features, 2, dtype=torch.float64, device=q.device) / features)
        angle = positions[..., None] * (speed.repeat_interleave(2) if neighbours else speed.repeat(2))
        sin, cos = angle.sin().to(q.dtype), angle.cos().to(q.dtype)
    else:
        sin, cos = sin.view(-1, features)[positions], cos.view(-1, features)[positions]
    sin, cos = ((table.transpose(0, 1) if time_major else table)[:, :, None] for table in (sin, cos))

    def turned(x):
        if neighbours:
            return torch.stack([-x[..., 1::2], x[..., ::2]], -1).flatten(-2)
        return torch.cat([-x[..., features // 2 :], x[..., : features // 2]], -1)

    return tuple(x if x is None else x * cos + turned(x) * sin for x in (q, k, v))


def _tables(t: Draw, *shape: int) -> Arguments:
    angle = t.normal(*shape, t.heads()[3], dtype="float64")
    return {"sin": t.array(np.sin(angle)), "cos": t.array(np.cos(angle))}


_NO_TABLES = {"sin": None, "cos": None}
_add(
    "fused_rotary_position_embedding",
    lambda t: {
        **{"q": t.normal(*t.heads()), "k": t.normal(*t.heads()), "v": None, **_tables(t, 1, t.heads()[1], 1)},
        **{"position_ids": None, "use_neox_rotary_style": True, "time_major": False, "rotary_emb_base": 1e4},
    },
    _rotary,
    lambda t: {"use_neox_rotary_style": False, "v": t.normal(*t.heads()[:2], 1, t.heads()[3])},
    lambda t: {**_tables(t, 20), "position_ids": t.indices(20, *t.heads()[:2]), "k": None},
    lambda t: {**_tables(t, 20), "position_ids": t.indices(20, *t.heads()[1::-1]), "time_major": True},
    _NO_TABLES,
    {**_NO_TABLES, "use_neox_rotary_style": False, "time_major": True, "rotary_emb_base": 100.0},
    paddle=None,
    constant=("sin", "cos"),
)


def _fused_activation(x, y, functors, _axis, scale, _save):
    unary = {"scale": lambda t: t * scale, "relu": F.relu, "tanh": torch.tanh, "sigmoid": torch.sigmoid}
    unary["gelu"] = lambda t: F.gelu(t, approximate="tanh")
    binary = {"elementwise_add": torch.add, "elementwise_mul": torch.mul}
    outer, inner = functors
    return binary[outer](x, unary[inner](y)) if outer in binary else unary[outer](binary[inner](x, y))


def _paddle_fused_activation(x, y, functors, axis, scale, save):
    import paddle

    options = "functor_list", functors, "axis", axis, "scale", scale, "save_intermediate_out", save
    return paddle._legacy_C_ops.fused_elemwise_activation(x, y, *options)[0]


_add(
    "fused_elemwise_activation",
    lambda t: {
        **{**_xy(t), "functor_list": ["relu", "elementwise_add"]},
        **{"axis": -1, "scale": 0.5, "save_intermediate_out": False},
    },
    _fused_activation,
    {"functor_list": ["elementwise_add", "scale"]},
    {"functor_list": ["elementwise_mul", "sigmoid"], "save_intermediate_out": True},
    lambda t: {"functor_list": ["tanh", "elementwise_add"], "y": t.normal(t.columns)},
    paddle=_paddle_fused_activation,
    broadcasts=True,
)
_add(
    "gumbel_softmax",
    _x(temperature=1.0, hard=False, axis=-1),
    lambda x, temperature, hard, axis: F.gumbel_softmax(x, temperature, hard, dim=axis),
    random=True,
)
_add(
    "full_like",
    _x(value=1.5, dtype=None, place=None),
    lambda x, value, dtype, _: torch.full_like(x, value, dtype=_torch_dtype(dtype)),
    {"value": -7, "dtype": "int32"},
    paddle=lambda x, value, dtype, _: _builtin("full_like")(
        x, value, _paddle_dtype(dtype) if dtype else x.dtype, _paddle_cpu()
    ),
    orders=0,
)
_add(
    "uniform",
    lambda t: {"shape": list(t.shape), "dtype": t.dtype, "min": -1.0, "max": 3.0, "seed": 0, "place": None},
    lambda shape, dtype, low, high, *_: torch.empty(shape, dtype=_torch_dtype(dtype)).uniform_(low, high),
    paddle=lambda shape, dtype, *rest: _builtin("uniform")(
        shape, _paddle_dtype(dtype), *rest[:3], _paddle_cpu()
    ),
    orders=0,
    random=True,
)
