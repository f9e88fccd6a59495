"""The moves that add NumPy lines to a draft `d`. Each starts from a value `x`, and may be rejected."""

import math
import re

from fuzz.reference import Unspecified

_UNARY = """negative positive sign square sqrt reciprocal abs floor ceil trunc rint fabs isnan isinf isfinite invert
    logical_not bitwise_count conj real imag nan_to_num"""
_FUNCTIONS = """exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh
    arctanh cbrt exp tanh"""
_BINARY = """floor_divide remainder fmod bitwise_and bitwise_or bitwise_xor left_shift right_shift equal not_equal less
    less_equal greater greater_equal logical_and logical_or logical_xor heaviside"""


def unary(d, x):
    name = d.pick(_UNARY.split())
    d.let(f"np.{name}({x})", "arithmetic" * (name in ("sign", "square", "sqrt", "reciprocal", "abs")))


def function(d, x):
    if d.chance(0.2) and x.kind != "c":
        y = d.partner(x)
        if y.kind != "c" and y.size > 1:  # NumPy takes a lone exponent of 0.5 for a root
            d.let(f"np.{d.pick(['hypot', 'arctan2', 'power'])}({x}, {y})", "function")
    else:
        d.let(f"np.{d.pick(_FUNCTIONS.split())}({x})", "function")


def power(d, x):
    exponent = d.pick([2, 2, 0.5, -1, 3, 1, 0])
    is_exact = exponent in (2, 0.5, -1) and x.ndim and x.kind == "f"
    if x.ndim or exponent != 0.5:
        d.let(f"{x} ** {exponent}", "" if is_exact else "function")


def arithmetic(d, x):
    operands, symbol = [x, d.partner_or_literal(x)], d.pick("++--**/")
    d.rng.shuffle(operands)
    is_complex = any(getattr(y, "kind", "") == "c" for y in operands)
    if is_complex and symbol in "*/" and any("np." in y for y in operands):
        raise Unspecified
    d.let(f" {symbol} ".join(operands), "arithmetic" * (is_complex and symbol in "*/"))


# What a simplifier is tempted by. Each is an identity for real numbers or small integers, but not for every value.
_TEMPTATIONS = """x + 0; x - 0; 0 - x; x * 1; x * 0; x * -1; x / 1; x / 4; x / 3; x / x; x - x; x + x; -(-x); x - -y;
    x + -y; -x * -y; -(x - y); -x / y; x + y - y; x - y + y; x * y / y; (x + 1) + 2; (x * 2) * 3; (x * 2) / 2;
    (x - 1) + 1; x * y + x * x; x * 2 + y * 2; abs(-x); abs(abs(x)); abs(x * x); np.sqrt(x * x); np.sqrt(x) ** 2;
    1 / (1 / x); x // 1; x // 4; x % 1; x % 8; x // -1; x == x; x != x; x <= x; x < x; ~(x < y); ~(x >= y); ~(x == y);
    ~~x; x & x; x | 0; x ^ x; x & 0; x ^ y ^ y; x << 0; (x << 1) >> 1; (x << 3) << 5; ~x & ~y; x + 1 > x; x - y > 0;
    np.where(~(x > y), x, y); np.where(x > y, x, x); np.where(x == y, x, y); np.where(x < 0, -x, x);
    np.where(x > y, True, False); np.where(x > 0, np.where(x > 0, x, 1), y); np.where(True, x, y); (x > 0) * y;
    np.floor(np.ceil(x)); np.floor(-x); x + np.zeros_like(x); x * np.ones_like(x); x + np.full_like(x, 2) * 3"""


def temptation(d, x):
    y = d.partner(x, x.dtype)
    if x.kind == "c" or not x.ndim:
        raise Unspecified
    d.let(re.sub(r"\b[xy]\b", lambda found: x if found[0] == "x" else y, d.pick(_TEMPTATIONS.split(";")).strip()))


def binary(d, x):
    if d.chance(0.1):
        d.let(f"np.{d.pick(['copysign', 'nextafter'])}({x}, {d.partner(x)})", "bits")
    else:
        d.let(f"np.{d.pick(_BINARY.split())}({x}, {d.partner_or_literal(x)})")


def extreme(d, x):
    if d.chance(0.25) and x.kind != "c":
        d.let(f"np.clip({x}, {d.between(0, 1)}, {d.between(1, 3)})", "tie")
    else:
        d.let(f"np.{d.pick(['maximum', 'minimum'] * 2 + ['fmax', 'fmin'])}({x}, {d.partner_or_literal(x)})", "tie")


def select(d, x):
    if d.chance(0.2):
        d.let(f"np.{d.pick(['tril', 'triu'])}({x}, {d.between(-2, 2)})")
    else:
        d.let(f"np.where({d.mask(x)}, {x}, {d.partner_or_literal(x)})")


def convert(d, x):
    if d.chance(0.15) and x.kind in "iuf":
        d.let(f"{x}.view('{d.pick('iuf')}{x.data.itemsize}')", "bits")
    else:
        y = d.let(f"{x}.astype({d.any_dtype()!r})", "cast")
        if d.chance(0.4):
            d.let(f"{y}.astype({d.pick([x.dtype, d.any_dtype()])!r})", "cast")


def create(d, x):
    n, dtype = x.shape[-1], repr(x.dtype)
    made = [f"np.arange({n}).astype({dtype})", f"np.full({x.shape}, {d.between(0, 2)}, {dtype})", f"np.zeros_like({x})"]
    made += [f"np.array({[d.between(0, 5) for _ in range(n)]}, {dtype})"] * (n < 20)
    made += [f"np.eye({x.shape[-2]}, {n}, {d.between(-1, 1)}, {dtype})"] if x.ndim > 1 else []
    y = d.let(d.pick(made))
    if d.chance(0.7):
        d.let(f"{x} {d.pick('+-' if x.kind == 'c' else '+-*')} {y}")


def _range(d, n):
    if d.chance(0.35):
        return ":"
    start, stop = d.pick(["", "", 1, 2, d.between(0, n // 2)]), d.pick(["", "", -1, -2, d.between(n // 2, n + 1)])
    step = d.pick([1, 1, 1, 1, 2, 2, 3, -1, -1, -2])
    return f"{start}:{stop}" if step == 1 else f"{start}:{stop}:{step}" if step > 0 else f"{stop}:{start}:{step}"


def subscript(d, x):
    parts = [str(d.between(-n, n - 1)) if n and d.chance(0.12) else _range(d, n) for n in x.shape]
    if d.chance(0.15) or not parts:
        parts.insert(d.between(0, len(parts)), "None")
    y = d.let(f"{x}[{', '.join(parts)}]")
    if x.size and not y.size and d.chance(0.8):
        d.pool.pop()
    return y


def transpose(d, x):
    return d.let(f"{x}.transpose({d.rng.sample(range(x.ndim), x.ndim)})")


def reshape(d, x):
    shape, axis = list(x.shape), d.axis(x)
    merged = math.prod(shape[axis : axis + 2]) if d.chance(0.7) else None
    n = shape[axis] if merged is None else merged
    factor = d.pick([k for k in range(1, min(n, 70) + 1) if n % k == 0] or [1])
    shape[axis : axis + (1 if merged is None else 2)] = [n] if d.chance(0.4) else [n // factor, factor]
    return d.let(f"{x}.reshape({tuple(shape)}{d.pick([''] * 7 + [', order=' + repr('F')])})")


def other_view(d, x):
    axis = d.axis(x)
    wider = (*x.shape[:axis], d.extent(), *x.shape[axis:])
    views = [
        f"np.broadcast_to(np.expand_dims({x}, {axis}), {wider})",
        f"np.diagonal({x}, {d.between(-1, 2)}, {axis}, {d.axis(x)})",
        f"windows({x}, {d.between(1, 4)}, axis={axis})",
        f"np.flip({x}, {d.axes(x)})",
        f"np.rot90({x})",
        f"{x}.ravel()",
        f"np.squeeze({x})",
        f"{x}.copy()",
    ]
    d.let(d.pick(views))


def join(d, x):
    axis = d.axis(x)
    if d.chance(0.35):
        parts = [x] + [d.shaped(x.shape) for _ in range(d.between(0, 3))]
        d.let(f"np.stack([{', '.join(parts)}], {d.between(0, x.ndim)})")
        return
    extents = [d.pick([x.shape[axis], d.extent(), 1]) for _ in range(d.between(1, 2))]
    parts = [x] + [d.shaped((*x.shape[:axis], n, *x.shape[axis + 1 :])) for n in extents]
    d.rng.shuffle(parts)
    d.let(f"np.concatenate([{', '.join(parts)}], {axis})")


def rearrange(d, x):
    axis, widths = d.axis(x), [(d.between(0, 2), d.between(0, 2)) for _ in x.shape]
    moves = [
        f"np.pad({x}, {widths}, constant_values={d.between(0, 2)})",
        f"np.pad({x}, {widths}, {d.pick(['edge', 'wrap', 'reflect', 'symmetric'])!r})",
        f"np.roll({x}, {d.between(-3, 3)}, {d.pick([axis, axis, None])})",
        f"np.repeat({x}, {d.between(1, 3)}, {axis})",
        f"np.tile({x}, {tuple(d.between(1, 2) for _ in x.shape)})",
        f"np.diff({x}, {d.between(1, 2)}, {axis})",
        f"np.delete({x}, {d.between(0, 2)}, {axis})",
        f"np.diag({x})" if x.size < 200 else f"np.roll({x}, 1, {axis})",
    ]
    d.let(d.pick(moves))


def stencil(d, x):
    for _ in range(d.between(1, 3)):
        before, reach = ":, " * d.axis(x), d.between(1, 2)
        if d.chance(0.3):
            x = d.let(f"np.pad({x}, 1)")
        x = d.let(f"{x}[{before}{reach}:] {d.pick('+-' if x.kind == 'c' else '+-*')} {x}[{before}:-{reach}]")


def reduce(d, x):
    kinds = [("sum", "sum")] * 6 + [("max", "tie"), ("min", "tie")] * 2 + [("prod", "product"), ("mean", "mean")]
    kinds += [("any", ""), ("all", ""), ("argmax", ""), ("argmin", ""), ("count_nonzero", ""), ("nansum", "sum")]
    name, clause = d.pick(kinds + [("bitwise_xor.reduce", ""), ("bitwise_and.reduce", "")] * (x.kind in "iu"))
    axes = None if d.chance(0.12) else d.axis(x) if "arg" in name or d.chance(0.6) else d.axes(x)
    is_kept = d.chance(0.4)
    y = d.let(f"np.{name}({x}, axis={axes}{', keepdims=True' * is_kept})", clause)
    if is_kept and d.chance(0.8):
        d.let(f"{x} {d.pick('+-' if x.kind == 'c' else '-*')} {y}")


def accumulate(d, x):
    name = d.pick(["add", "add", "maximum", "minimum"] + ["multiply"] * (x.kind != "c"))
    d.let(f"np.{name}.accumulate({x}, {d.axis(x)})", "tie" * name.endswith("mum"))


def contract(d, x):
    if d.chance(0.6):
        batch = x.shape[:-2] * d.chance(0.5)
        if d.chance(0.6):
            y = d.shaped((*batch, x.shape[-1], d.extent()) if d.chance(0.85) else x.shape[-1:])
            d.let(f"{x} @ {y}", "sum")
        else:
            d.let(f"{d.shaped((*batch, d.extent(), x.shape[-2:][0]))} @ {x}", "sum")
        return
    extents = dict(zip("ijklm", x.shape)) | {"n": d.extent()}
    left, right = "ijklm"[: x.ndim], d.rng.sample(list(extents), d.between(1, min(3, len(extents))))
    kept = [letter for letter in dict.fromkeys([*left, *right]) if d.chance(0.6)]
    d.rng.shuffle(kept)
    if math.prod(extents.values()) > 2_000_000 or not x.size:
        raise Unspecified
    y = d.shaped([extents[letter] for letter in right], x.dtype)
    d.let(f"np.einsum('{left},{''.join(right)}->{''.join(kept)}', {x}, {y})", "einsum")


def look_up(d, x):
    axis = d.axis(x)
    n, shape, before = x.shape[axis], [d.extent() for _ in range(d.pick([0, 1, 1, 1, 2]))], ":, " * axis
    if not n:
        raise Unspecified
    match d.between(0, 5):
        case 0:
            d.let(f"{x}[{before}{[d.between(-n, n - 1) for _ in range(d.between(1, 5))]}]")
        case 1:
            d.let(f"np.take({x}, {d.wild_indices(shape)}, {axis}, mode='clip')")
        case 2:
            keys = d.indices((*x.shape[:axis], d.extent(), *x.shape[axis + 1 :]), n)
            d.let(f"np.take_along_axis({x}, {keys}, {axis})")
        case 3:
            d.let(f"{x}[{d.indices(shape, x.shape[0])}, ..., {d.indices(shape, x.shape[-1])}]")
        case _:
            d.let(f"{x}[{before}{d.indices(shape, n)}]")


def call(d, x):
    if x.kind in "iu":
        d.let(f"np.sort({x}, {d.axis(x)})")
    elif x.kind == "f":
        d.let(f"np.argsort({x}, {d.axis(x)}, kind='stable')")


def on_parts(d, x):
    """The same op on neighbouring slices, joined again."""
    axis = d.axis(x)
    cut, before, name = d.between(0, x.shape[axis]), ":, " * axis, d.pick(["-", "~", "2 + ", ""])
    parts = [f"{name}{x}[{before}:{cut}]", f"{name}{x}[{before}{cut + d.pick([0, 0, 1])}:]"]
    d.let(f"np.concatenate([{', '.join(parts[:: d.pick([1, 1, -1])])}], {axis})")


def sweep(d, x):
    """An unrolled loop that updates an array from its own neighbours."""
    x, before = x if d.is_writable(x) else d.let(f"np.array({x})"), ":, " * (axis := d.axis(x))
    for k in range(1, min(x.shape[axis], d.between(2, 5))):
        row, other = d.let(f"{x}[{before}{k}, ...]"), d.let(f"{x}[{before}{d.pick([k - 1, k - 1, 0, -1])}, ...]")
        d.do(f"np.{d.pick(['add', 'subtract'])}({row}, {other}, out={d.pick([row, row, other])})")
    d.pool.append(x)


def write(d, x):
    if not d.is_writable(x):
        x = d.let(f"np.array({x})")
    target = x
    for _ in range(d.pick([0, 1, 1, 1, 2])):
        target = d.pick([subscript, subscript, subscript, transpose])(d, target)
    if not d.is_writable(target):
        raise Unspecified
    source = d.partner(target, x.dtype) if d.chance(0.85) else str(d.between(0, 3))
    match d.between(0, 9):
        case 0:
            d.do(f"{target}[{d.mask(target)}] = {d.between(0, 3)}")
        case 1:
            d.do(f"np.copyto({target}, {source}, where={d.mask(target)})")
        case 2 | 3:
            keys = d.indices([d.extent()], target.shape[0])
            rows = d.shaped((keys.size, *target.shape[1:]), x.dtype)
            d.do(d.pick([f"{target}[{keys}] = {rows}", f"np.add.at({target}, {keys}, {rows})"]))
        case 4 | 5 | 6:
            d.do(f"{target} {d.pick({'b': '|&^', 'c': '+-'}.get(x.kind, '+-*'))}= {source}")
        case _:
            d.do(f"{target}[...] = {source}")
    d.pool.append(x)


def siblings(d, x):
    """Several users of one value, which may then share a pass over it."""
    for _ in range(d.between(2, 3)):
        d.pick([arithmetic, arithmetic, reduce, convert, unary, select, stencil, write])(d, x)


MOVES = {
    unary: 5,
    function: 4,
    power: 1,
    arithmetic: 14,
    temptation: 6,
    binary: 6,
    extreme: 3,
    select: 3,
    convert: 4,
    create: 2,
    subscript: 9,
    transpose: 6,
    reshape: 6,
    other_view: 6,
    join: 5,
    rearrange: 5,
    stencil: 3,
    reduce: 10,
    accumulate: 1,
    contract: 7,
    look_up: 4,
    call: 0.5,
    on_parts: 1.5,
    sweep: 1.5,
    write: 9,
}

# Those that the scheduler groups, packs, splits and runs in place.
SCHEDULED = {arithmetic: 5, reduce: 5, contract: 5, stencil: 4, write: 4, transpose: 2, subscript: 2, join: 2}
SCHEDULED |= {siblings: 5} | dict.fromkeys((reshape, other_view, rearrange, look_up, convert, select), 1)
