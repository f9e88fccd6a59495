"""The moves that add ops which only MLIR reaches. The interpreter is their oracle."""

from eqsat.ir.scalar_ops import SCALAR_OPS
from fuzz.reference import Unspecified

_CLAUSES = dict.fromkeys(("max", "min", "fmax", "fmin", "clamp"), "tie") | {"copysign": "bits", "nextafter": "bits"}
_INTEGRAL = ("add", "sub", "mul", "max", "xor")
_OWN_MOVES = ("select", "cast", "bitcast", "reduce_precision")


def _let(d, body, *operands, clause=""):
    """In the body, the operands are x, y, z, then p, q, r and so on."""
    return d.let(f"ir(lambda {', '.join('xyzpqrs'[: len(operands)])}: {body}, {', '.join(operands)})", clause)


def scalar_op(d, x):
    row = d.pick([row for row in SCALAR_OPS.values() if x.kind in row.kinds and row.name not in _OWN_MOVES])
    if x.kind == "c" and row.name in ("pow", "atan2", "logistic"):  # their bounds are wider
        raise Unspecified
    is_rounded = row.name in ("mul", "div", "abs", "sign", "signum", "sqrt")
    clause = _CLAUSES.get(row.name) or ("arithmetic" * is_rounded if row.exact else "function")
    others = [d.shaped(x.shape if d.chance(0.8) else (), x.dtype) for _ in range(row.arity - 1)]
    _let(d, f"op({row.name!r}, {', '.join('xyz'[: row.arity])})", x, *others, clause=clause)


def reduce_precision(d, x):
    bits = ", ".join(f"build.splat({n}, np.dtype('int32'))" for n in (d.between(2, 9), d.between(1, 12)))
    _let(d, f"op('reduce_precision', x, {bits})", x)


def in_bfloat16(d, x):
    """NumPy's functions do not take bfloat16, so it lives between two casts."""
    if x.dtype not in ("float32", "float16", "int8", "uint8", "bool"):
        raise Unspecified
    body = "build.cast(x, bfloat16)"
    for _ in range(d.between(1, 3)):
        steps = [f"op({d.pick(['add', 'sub', 'mul', 'div'])!r}, {body}, build.cast(y, bfloat16))"] * 3
        steps += [f"op({d.pick(['neg', 'abs', 'sqrt', 'floor'])!r}, {body})"]
        steps += [f"build.reverse({body}, {d.axes(x)})", f"build.scan('add', {body}, {d.axis(x)})"]
        body = d.pick(steps)
    _let(d, f"build.cast({body}, np.dtype('float32'))", x, d.shaped(x.shape, x.dtype))


def pad(d, x):
    widths = [(d.between(-2, 3), d.between(-2, 3), d.pick([0, 0, 0, 1, 2])) for _ in x.shape]
    _let(d, f"build.pad(x, y, {widths})", x, d.shaped((), x.dtype))


def dynamic_window(d, x):
    sizes = tuple(n if d.chance(0.4) else d.between(min(n, 1), n) for n in x.shape)
    dtype = d.pick(["int32", "int64", "uint8", "uint32", "uint64"])
    starts = [d.wild_indices((), dtype) for _ in sizes]
    if d.chance(0.5):
        _let(d, f"build.dynamic_slice(x, [{', '.join('yzpqr'[: x.ndim])}], {sizes})", x, *starts)
    else:
        _let(d, f"build.dynamic_update(x, y, [{', '.join('zpqrs'[: x.ndim])}])", x, d.shaped(sizes, x.dtype), *starts)


def take(d, x):
    """What a position out of range gives is unspecified, so it is read and then hidden."""
    positions = d.wild_indices((d.extent(),))
    inside = f"({positions} >= 0) & ({positions} < {x.size})"
    d.let(f"np.where({inside}, ir(build.take, {x}, {positions}), np.zeros((), {x.dtype!r}))")


def _combiner(d, x):
    return d.pick({"b": ["and", "or", "xor"], "f": ["add", "sub", "mul"], "c": ["add", "sub"]}.get(x.kind, _INTEGRAL))


def scatter(d, x):
    count, run = d.extent(), d.pick([(), (), (d.between(1, 5),), x.shape[-1:]])
    positions = d.wild_indices((count,))
    if d.chance(0.5):
        positions = d.let(f"{positions} * {d.between(1, x.size // 3 + 1)}")
    combine = f", region(lambda old, new: op({_combiner(d, x)!r}, old, new), x, x, scalar=True)" * d.chance(0.6)
    _let(d, f"build.scatter(x, y, z{combine})", x, positions, d.shaped((count, *run), x.dtype))


def fold(d, x):
    if x.size > 600:  # the interpreter takes a step of Python for each element
        raise Unspecified
    step = f"op({_combiner(d, x)!r}, op({_combiner(d, x)!r}, total, item), item)"
    body = f"region(lambda total, item: {step}, x, x, scalar=True)"
    _let(d, f"build.results(build.fold([x], [y], {d.axes(x)}, {body}))[0]", x, d.shaped((), x.dtype))


def scan(d, x):
    _let(d, f"build.scan({_combiner(d, x)!r}, x, {d.axis(x)})", x)


def batch(d, x):
    if d.chance(0.6):
        others = [d.shaped(x.shape, x.dtype) for _ in range(d.between(0, 2))]
        x = _let(d, f"build.batch_concat([{', '.join('xyz'[: 1 + len(others)])}])", x, *others)
    if d.chance(0.7):
        _let(d, f"build.batch_extract(x, {d.between(0, x.shape[0] - 1)})", x)


def control(d, x):
    y, step = d.shaped(x.shape, x.dtype), f"op({_combiner(d, x)!r}, build.reverse(s, {d.axes(x)}), t)"
    if d.chance(0.5):
        branches = f"[region(lambda s, t: {step}, x, y), region(lambda s, t: t, x, y)]"
        _let(d, f"build.results(build.case(z, {branches}, [x, y]))[0]", x, y, d.wild_indices((), "int32"))
        return
    more = "region(lambda n, s, t: op('gt', n, build.splat(0, n.dtype)), z, x, y)"
    carried = d.pick([step, f"{step}, s", f"t, {step}"])
    body = f"region(lambda n, s, t: (op('sub', n, build.splat(1, n.dtype)), {carried}), z, x, y)"
    _let(d, f"build.results(build.loop({more}, {body}, [z, x, y]))[1]", x, y, d.argument((), "int32", "small"))


MOVES = {
    scalar_op: 8,
    reduce_precision: 1,
    in_bfloat16: 4,
    pad: 5,
    dynamic_window: 6,
    take: 2,
    scatter: 4,
    fold: 3,
    scan: 1,
    batch: 4,
    control: 2,
}
