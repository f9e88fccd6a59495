"""Each lowering against eager PyTorch. The interpreter runs the programs, so that there can be many."""

import math

import pytest

from eqsat.interpreter import interpret

torch = pytest.importorskip("torch", reason="PyTorch is not installed")

from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402
from torch.nn import functional as F  # noqa: E402
from torch.utils._pytree import tree_leaves  # noqa: E402

from eqsat.frontends.aten.coverage import decompositions  # noqa: E402
from eqsat.frontends.aten.reader import read  # noqa: E402
from eqsat.frontends.aten.tensors import borrowed  # noqa: E402

GENERATOR = torch.Generator().manual_seed(0)


def floats(*shape):
    return torch.randn(shape, generator=GENERATOR)


def integers(low, high, *shape):
    return torch.randint(low, high, shape, generator=GENERATOR)


def lowered(function, *args):
    module = make_fx(function, decompositions(), "fake")(*args)
    inputs = [*args, *(getattr(module, node.target) for node in module.graph.find_nodes(op="get_attr"))]
    reading = read(module.graph, inputs)
    assert not reading.in_pytorch
    results = list(interpret(reading.program, *(borrowed(inputs[place]) for place in reading.arguments)))
    return [output(inputs, results) for output in reading.outputs]


def check(function, *args, tolerance=2e-5):
    for found, expected in zip(lowered(function, *args), tree_leaves(function(*args)), strict=True):
        torch.testing.assert_close(found, expected, rtol=tolerance, atol=tolerance, equal_nan=True)


def with_gradients(function):
    def both(*args):
        args = [x.detach().requires_grad_() for x in args]
        result = function(*args)
        weights = torch.arange(result.numel()).reshape(result.shape).sin().to(result.dtype)
        return [x.detach() for x in (result, *torch.autograd.grad(result, args, weights))]

    return both


SPECIAL = torch.tensor([-math.inf, -2.5, -1, -0.5, -0.0, 0, 0.3, 0.5, 1, 1.5, 7, math.inf, math.nan])
UNARY = (  # noqa: SIM905
    "neg abs sign sqrt rsqrt reciprocal exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh "
    "asinh acosh atanh erf erfc sigmoid floor ceil trunc round relu isnan isinf isfinite logical_not square nan_to_num"
).split()
BINARY = (  # noqa: SIM905
    "add sub mul div fmod remainder floor_divide maximum minimum eq ne lt le gt ge logical_and logical_or logical_xor"
).split()


@pytest.mark.parametrize("x", [SPECIAL, torch.arange(-3, 4, dtype=torch.int32)], ids=["floats", "integers"])
def test_unary_ops(x):
    check(lambda x: [getattr(torch, name)(x) for name in UNARY], x)


def test_binary_ops_on_special_values():
    names = [*BINARY, "pow", "atan2", "hypot", "copysign", "fmax", "fmin"]
    check(lambda x, y: [getattr(torch, name)(x, y) for name in names], SPECIAL[:, None], SPECIAL)


@pytest.mark.parametrize(
    "left, right",
    [
        (torch.int8, torch.int64),
        (torch.int32, torch.float32),
        (torch.uint8, torch.int8),
        (torch.float32, torch.float64),
        (torch.bfloat16, torch.bfloat16),
        (torch.float16, torch.int64),
    ],
)
def test_type_promotion(left, right):
    def function(x, y):
        return [getattr(torch, name)(x, other) for name in BINARY for other in (y, y[0])] + [x * 2.5, x > 0.5, 3 - x]

    check(function, integers(-9, 9, 3, 4).to(left), integers(1, 9, 4).to(right), tolerance=1e-6)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_halves_round_once_for_each_op(dtype):
    x, y = floats(200).to(dtype), floats(200).to(dtype)
    check(
        lambda x, y: [x * y + x, x * 0.1, x / 3, x.sum(), x.mean(), x[None] @ y[:, None], F.silu(x)], x, y, tolerance=0
    )


X, CUBE, ROWS = floats(4, 5), floats(3, 4, 5), integers(0, 4, 6)
FORWARD = {
    "powers": (lambda x: [x**n for n in (0, 1, 2, 3, 0.5, -0.5, -1, -2, 2.5)] + [2**x], SPECIAL),
    "bits": (lambda x: [x & 5, x | 3, x ^ x.flip(0), ~x, x << 2, x >> 1, x**2], integers(-9, 9, 8)),
    "rounded quotients": (lambda x: [x.div(y, rounding_mode=m) for m in ("trunc", "floor") for y in (3, -0.7)], ROWS),
    "clamps": (lambda x: [x.clamp(-1, 1), x.clamp(min=0), x.clamp(2, 1), x.clamp(max=x.flip(0)), F.relu6(x)], SPECIAL),
    "selection": (lambda x: [torch.where(x > 0, x, 2), x.masked_fill(x[0] < 0, -math.inf), x.tril(), x.triu(1)], X),
    "casts": (lambda x: [x.int(), x.bool(), x.double(), x.bfloat16(), x.view(torch.int32)], X * 9),
    "creation": (lambda x: [torch.arange(1, 9, 3), torch.arange(0, 1, 0.3), torch.full_like(x, 2), torch.eye(3)], X),
    "complex": (lambda x: torch.view_as_real(torch.view_as_complex(x) * torch.view_as_complex(x)), floats(3, 2)),
    "views": (lambda x: [x.mT * 1, x[-1, 1::2], x[:, None, -9:9], x.diagonal(1, 2, 0), x.unfold(-1, 3, 2)], CUBE),
    "views of a result": (
        lambda x: [(y := x * 2)[1], y.permute(2, 0, 1), (x + 1)[:, 1], (x - 1)[:1].expand(3, 4, 5)],
        CUBE,
    ),
    "strides": (lambda x: (x.T * 2).as_strided((3, 3), (2, 1), 4) + 1, X),
    "pieces": (lambda x: [y + 1 for y in (*x.split(2, -1), *x.split([1, 3]), *x.unbind(1))], X),
    "joins": (lambda x: [torch.cat([x, x.new_zeros(0), x.int()], -1), torch.stack([x, x]), x.repeat(2, 1, 3)], X),
    "rolls": (lambda x: [x.roll(2, 1), x.flip(0, -1), F.pixel_shuffle(x.reshape(1, 4, 3, 5), 2)], CUBE),
    "pads": (
        lambda x: [F.pad(x, (1, -2, 0, 3), value=7), *(F.pad(x, (2, 1), m) for m in ("reflect", "replicate"))],
        CUBE,
    ),
    "writes": (
        lambda x: [x.select_scatter(x[0], 0, -1), x.diagonal_scatter(x[:, 0], 1), x.slice_scatter(x[:2], 0, 1, step=2)],
        X,
    ),
    "reductions": (
        lambda x: [x.sum(), x.prod(1), x.amax((0, 2)), x.min(), x.mean(-1, True), x.argmax(), x.argmin(1)],
        CUBE,
    ),
    "extremes": (lambda x: [*x.max(1), *x.min(0, True), (x > 0).any(1), (x > -1).all(), (x > 0).sum(0)], X),
    "running": (lambda x: [x.cumsum(1), x.cumprod(0), (x > 0).cumsum(-1), x[0, 0].cumsum(0)], X),
    "spreads": (lambda x: [x.var(), x.std(1), *torch.var_mean(x, 0, correction=0), x.logsumexp(1)], X),
    "norms": (lambda x: [torch.linalg.vector_norm(x, order, 1) for order in (0, 1, 2, 3, math.inf, -math.inf)], X),
    "products": (lambda x: [x @ x.mT, x[0] @ x[0, 0], torch.addmm(x[0, 0, :4], x[0], x[1].T, beta=2, alpha=3)], CUBE),
    "subscripts": (lambda x, i: [x[:, i], x[i % 3, :, -i], x[:, i[:, None], i], x[..., i], x[i % 3]], CUBE, ROWS),
    "lookups": (lambda x, i: [F.embedding(i.view(2, 3), x), x.index_select(1, i), x.gather(0, i.view(3, 2))], X, ROWS),
    "index_put": (
        lambda x, i: [x.index_put((i,), x[0], True), x.index_put((i, i), x[0, 0]), x.index_put((x > 0,), x[0, 0])],
        X,
        ROWS,
    ),
    "index_add": (
        lambda x, i: [x.index_add(1, i[:5], x, alpha=2), x.index_copy(0, i[:1], x[:1]), x.index_fill(0, i, 3)],
        X,
        ROWS,
    ),
    "scatters": (
        lambda x, i: [x.scatter(1, i[:, :1], 2.0), x.scatter(1, i[:, :1], x), x.scatter_add(0, i, x)],
        X,
        ROWS.view(3, 2),
    ),
    "scatter_reduce": (
        lambda x, i: [
            x.scatter_reduce(0, i, x, r, include_self=s) for r in ("sum", "prod", "amin") for s in (True, False)
        ],
        X,
        ROWS.view(3, 2),
    ),
    "empty": (lambda x: [x[:0] + 1, torch.cat([x[:0], x])], X),
    "upsampling": (
        lambda x: [F.interpolate(x[None], scale_factor=2, mode=mode) for mode in ("nearest", "bilinear")],
        CUBE,
    ),
    "adaptive pools": (lambda x: [F.adaptive_avg_pool2d(x, size) for size in (1, (2, 5), 3)], CUBE),
    "pool positions": (lambda x: F.max_pool2d(x.round(), 3, 2, 1, return_indices=True), CUBE),
}


@pytest.mark.parametrize("name", FORWARD)
def test_forward(name):
    check(*FORWARD[name])


IMAGE, HEADS = floats(2, 4, 7, 8), floats(2, 4, 5, 8)
attend = F.scaled_dot_product_attention
DIFFERENTIATED = {
    "activations": (lambda x: F.gelu(x) + F.gelu(x, approximate="tanh") + F.silu(x) + F.elu(x, 2) + F.hardswish(x), X),
    "softmax": (lambda x: x.softmax(0) + x.log_softmax(-1), X),
    "layer norm": (lambda x, w, b: F.layer_norm(x, (4, 5), w, b), CUBE, X, floats(4, 5)),
    "group norm": (lambda x, w, b: F.group_norm(x, 2, w, b), IMAGE, floats(4), floats(4)),
    "batch norm": (lambda x: torch._native_batch_norm_legit(x, None, None, True, 0.1, 1e-5)[0], IMAGE),
    "attention": (attend, HEADS, floats(2, 4, 3, 8), floats(2, 4, 3, 8)),
    "causal attention": (
        lambda *x: attend(*x, is_causal=True, scale=0.3),
        HEADS,
        floats(2, 4, 7, 8),
        floats(2, 4, 7, 8),
    ),
    "masked attention": (lambda x: attend(x, x, x, torch.arange(5) < torch.arange(5)[:, None]), HEADS),
    "grouped attention": (lambda *x: attend(*x, enable_gqa=True), HEADS, floats(2, 2, 5, 8), floats(2, 2, 5, 8)),
    "cross entropy": (lambda x: F.cross_entropy(x, torch.arange(4), ignore_index=2), X),
    "embedding": (lambda x: F.embedding(torch.arange(6) % 4, x, padding_idx=1), X),
    "conv1d": (lambda *x: F.conv1d(*x, stride=2, padding=3), CUBE, floats(2, 4, 2), floats(2)),
    "conv2d": (lambda *x: F.conv2d(*x, (2, 3), (1, 0), (2, 1), 2), IMAGE, floats(6, 2, 3, 2), floats(6)),
    "depthwise": (lambda *x: F.conv2d(*x, padding=1, groups=4), IMAGE, floats(4, 1, 3, 3)),
    "strided 1 x 1": (lambda *x: F.conv2d(*x, stride=2), IMAGE, floats(3, 4, 1, 1)),
    "conv3d": (F.conv3d, IMAGE[None], floats(3, 2, 2, 3, 1)),
    "transposed": (
        lambda *x: F.conv_transpose2d(*x, 2, (1, 3), (1, 0), 2, (1, 2)),
        IMAGE,
        floats(4, 3, 3, 2),
        floats(6),
    ),
    "max pool": (lambda x: F.max_pool2d(x, (3, 2), 2, 1, (1, 2), ceil_mode=True), IMAGE),
    "max pools of 1 and 3 axes": (lambda x: F.max_pool1d(F.max_pool3d(x, 2)[0], 2), IMAGE),
    "average pool": (lambda x: F.avg_pool2d(x, 3, 2, 1, True) + F.avg_pool2d(x, 3, 2, 1, True, False), IMAGE),
    "average pool of 3 axes": (lambda x: F.avg_pool3d(x, 2, divisor_override=3), IMAGE),
}


@pytest.mark.parametrize("name", DIFFERENTIATED)
def test_forward_and_backward(name):
    function, *args = DIFFERENTIATED[name]
    check(with_gradients(function), *args)


@pytest.mark.parametrize(
    "function, error",
    [
        (lambda x, i: x[i + 4], IndexError),
        (lambda x, i: x[:, i - 9], IndexError),
        (lambda x, i: F.embedding(i - 4, x), IndexError),
        (lambda x, i: x.index_put((i + 4,), x[0]), IndexError),
        (lambda x, i: x.gather(0, i[:, None] - 4), RuntimeError),
        (lambda x, i: x.scatter(0, i[:, None] + 4, 1.0), RuntimeError),
        (lambda x, i: i // (i - i), RuntimeError),
    ],
)
def test_bad_data_raises_what_eager_mode_raises(function, error):
    with pytest.raises(error):
        function(X, ROWS)
    with pytest.raises(error, match=r"out of bounds|ZeroDivision"):
        lowered(function, X, ROWS)
