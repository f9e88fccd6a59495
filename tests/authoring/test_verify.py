"""`verify` refutes unsound rules with a script that shows it in NumPy, and raises no false alarm."""

import numpy as np
import pytest

import eqsat
from eqsat import Axes, Axis, Const, Permutation, same_dtype, same_shape


def matrices(*tensors):
    return all(x.ndim == 2 for x in tensors)


def case(function, **options):
    return pytest.param(function, options, id=f"line{function.__code__.co_firstlineno}")


ALIKE = {"when": [same_dtype, same_shape]}
FLOATS = {"dtypes": "f", "when": same_dtype}
REALS = {"fast_math": True}

UNSOUND = [
    case(lambda x: (x * 0, 0)),
    case(lambda a, b, c: ((a + b) + c, a + (b + c))),
    case(lambda x: (np.sqrt(x * x), x)),
    case(lambda a, b: ((a @ b).T, a.T @ b.T)),
    case(lambda a, b: (np.where(a < b, a, b), np.minimum(a, b))),
    # Rare values
    case(lambda x: (x + 0, x), dtypes="f"),
    case(lambda x: (0 - x, -x), dtypes="f"),
    case(lambda x: (x == x, True)),
    case(lambda x: (x / 3, x * (1 / 3)), dtypes=np.float64),
    case(lambda x: (x * 2 / 2, x), dtypes=np.float64),
    case(lambda x: (x / 2 * 2, x), dtypes=np.float32),
    case(lambda x: (np.sqrt(x * x), np.abs(x)), dtypes=np.float32),
    case(lambda x: (np.abs(x) >= 0, True), dtypes=np.int64),
    case(lambda x: (x + 1 > x, True), dtypes=np.int32),
    case(lambda x: (x > 1234.5, x >= 1234.5), dtypes="f"),
    case(lambda x: (x.astype(np.float64).astype(x.dtype), x), dtypes="i"),
    case(lambda x: (np.log(1 + x), np.log1p(x)), dtypes="f"),
    case(lambda x: (np.expm1(x), np.exp(x) - 1), dtypes="f"),
    case(lambda a, b: (np.exp(a) * np.exp(b), np.exp(a + b)), **FLOATS),
    case(lambda a, b: (-(a - b), b - a), **FLOATS),
    case(lambda a, b: (~(a < b), a >= b)),
    case(lambda x, c: (x * c * c, x * (c * c)), **FLOATS),
    # Dtypes and promotion
    case(lambda x: (x / 1, x)),
    case(lambda x: (x + x, x * 2)),
    case(lambda x: (np.abs(-x), np.abs(x))),
    case(lambda a, b: (~(a & b), ~a | ~b)),
    case(lambda a, b, c: ((a + b) + c, a + (b + c)), dtypes="iu"),
    # Shapes
    case(lambda a, b: ((a + b) - b, a), dtypes="i", when=same_dtype),
    case(lambda c, x: (np.where(c, x, x), x)),
    case(lambda a, b: ((a + b).T, a.T + b.T)),
    case(lambda a, b: ((a @ b).T, b.T @ a.T)),
    case(lambda x: (x.T.sum(axis=0), x.sum(axis=-1))),
    case(lambda x: (x.T.reshape(-1), x.reshape(-1))),
    case(lambda x: (x[::2][::2], x[::3])),
    case(lambda a, b: (np.concatenate([a, b]).max(), np.maximum(a.max(), b.max())), when=same_dtype),
    case(lambda x: (np.argmax(x[::-1], 0), len(x) - 1 - np.argmax(x, 0))),
    # Sums
    case(lambda a, b: (np.sum(a + b), np.sum(a) + np.sum(b)), dtypes="f", **ALIKE),
    case(lambda x: (np.sum(x * 2), 2 * np.sum(x)), dtypes="f"),
    case(lambda x: (np.sum(x), np.sum(x) * 1.001), dtypes="f"),
    case(lambda a, b, c: ((a @ b) @ c, a @ (b @ c)), dtypes="f", when=[matrices, same_dtype]),
    case(lambda a, b, c: (a @ b + a @ c, a @ (b + c)), dtypes="f", **ALIKE),
    # Not even over the reals
    case(lambda x: (np.sqrt(x * x), x), **REALS),
    case(lambda a, b: (np.exp(a) * np.exp(b), np.exp(a * b)), **REALS),
    case(lambda a, b: (np.log(a * b), np.log(a) + np.log(b)), **REALS, when=same_dtype),
    case(lambda a, b: (a @ b, b @ a), **REALS, **ALIKE),
    case(lambda x: (x * 1.0001, x), **REALS),
    case(lambda x: (np.minimum(x, 500), x), **REALS),
    case(lambda x: (np.tanh(x), np.clip(x, -1, 1)), rtol=0.1),
]

SOUND = [
    case(lambda x: (-(-x), x)),  # noqa: B002
    case(lambda x: (x.T.T, x)),
    case(lambda a, b: (a + b, b + a)),
    case(lambda a, b: (a < b, b > a)),
    case(lambda x: (np.abs(np.abs(x)), np.abs(x))),
    case(lambda x: (np.maximum(x, x), x)),
    case(lambda x: (x * 0, 0), dtypes="iu"),
    case(lambda x: (x * 2, x + x), dtypes="iuf"),
    case(lambda x: (x / 4, x * 0.25), dtypes="f"),
    case(lambda x: (np.cos(-x), np.cos(x)), dtypes="fc"),
    case(lambda x: (np.exp(x).T, np.exp(x.T))),
    case(lambda x: (x**3, x * x * x), dtypes=np.float64),
    case(lambda a, b: (a - b, a + -b), dtypes="iufc", when=same_dtype),
    case(lambda a, b: (-a * -b, a * b), dtypes="iufc", when=same_dtype),
    case(lambda a, b, c: ((a + b) + c, a + (b + c)), dtypes="biu", when=same_dtype),
    case(lambda a, b, c: (np.maximum(np.maximum(a, b), c), np.maximum(a, np.maximum(b, c))), when=same_dtype),
    case(lambda a, b: (-np.maximum(-a, -b), np.minimum(a, b)), **FLOATS),
    case(lambda a, b, x, y: (np.where(a != b, x, y), np.where(a == b, y, x))),
    case(lambda x: (np.sum(x.T), np.sum(x))),
    case(lambda x: (np.prod(x[::-1]), np.prod(x))),
    case(lambda x: (np.max(x[::-1]), np.max(x))),
    case(lambda x: (np.mean(x.T), np.mean(x))),
    case(lambda x: (x.sum(0).sum(), x.sum()), dtypes=[np.float32, np.float64, np.int8, np.complex64]),
    case(lambda x: (x[1:][2:], x[3:])),
    case(lambda a, b: ((a @ b).T, b.T @ a.T), when=matrices),
    case(lambda a, b: ((a @ b)[0], a[0] @ b), when=matrices),
    case(
        lambda a, b: (np.concatenate([a, b]).sum(), a.sum() + b.sum()), dtypes=[np.float32, np.int32], when=same_dtype
    ),
    case(lambda x: (np.log(np.exp(x)), x), **REALS),
    case(lambda x: (np.exp(np.log(x)), x), **REALS),
    case(lambda x: (x / 3, x * (1 / 3)), **REALS),
    case(lambda x: (x * 0, 0), **REALS),
    case(lambda a, b, c: ((a + b) + c, a + (b + c)), **REALS),
    case(lambda a, b, c: (a * b + a * c, a * (b + c)), **REALS),
    case(lambda a, b: (np.exp(a - b), np.exp(a) / np.exp(b)), **REALS),
    case(lambda a, b: (np.log(a) < np.log(b), a < b), **REALS),
    case(lambda a, b: (np.log(a) + np.log(b), np.log(a * b)), **REALS),
    case(
        lambda c, a, b: (np.where(c, a / b, 0), np.where(c, a * (1 / b), 0)),
        **REALS,
        when=lambda a, b: a.dtype == b.dtype,
    ),
    case(lambda a, b, c: ((a @ b) @ c, a @ (b @ c)), **REALS, when=matrices),
    case(lambda x: (np.tanh(x), np.clip(x, -1, 1)), rtol=0.32),
]


def is_different(pattern, replacement):
    if isinstance(replacement, Exception):
        return True
    if not isinstance(replacement, np.ndarray | np.generic):
        replacement = np.full_like(pattern, replacement)
    return repr(np.asarray(pattern).tolist()) != repr(np.asarray(replacement).tolist()) or (
        (pattern.dtype, pattern.shape) != (replacement.dtype, replacement.shape)
    )


@pytest.mark.parametrize(("function", "options"), UNSOUND)
def test_an_unsound_rule_has_a_small_counterexample_that_numpy_confirms(function, options):
    verdict = eqsat.verify(eqsat.rule(**options)(function))
    assert not verdict.ok
    assert sum(np.size(value) for value in verdict.counterexample.inputs.values()) <= 40
    script = {}
    with np.errstate(all="ignore"):
        exec(str(verdict.counterexample), script)
    assert is_different(script["pattern"], script["replacement"]), verdict


@pytest.mark.parametrize(("function", "options"), SOUND)
def test_a_sound_rule_passes(function, options):
    verdict = eqsat.verify(eqsat.rule(**options)(function))
    assert verdict.ok, verdict
    assert verdict.counterexample is None


def test_the_verdict_says_what_was_exhausted():
    verdict = eqsat.verify(lambda x: (np.maximum(x, x), x))
    assert {"bool", "int8", "uint8", "float16"} <= set(verdict.exhausted)
    assert {"float32", "int64"} <= set(verdict.sampled)
    assert "exhausted: " in str(verdict)


def test_a_refutation_says_where_the_rule_did_pass():
    verdict = eqsat.verify(lambda x: (x * 1, x))
    assert verdict.counterexample.inputs["x"].dtype == bool
    assert "it passed at float32, int32, float64." in str(verdict)


def test_one_wrong_float16_is_found():
    @eqsat.rule(dtypes=np.float16)
    def squares_are_not_this(x):
        return x * x * x == 1881, False

    assert eqsat.verify(squares_are_not_this).counterexample.inputs["x"] ** 2 == pytest.approx(152.4, 0.01)


def test_a_zero_tie_in_the_replacement_is_unspecified():
    assert not eqsat.verify(eqsat.rule(dtypes="f")(lambda x: (np.abs(x), np.maximum(x, -x)))).ok


def test_constants_axes_and_permutations_are_searched():
    def reciprocal(x, c: Const):
        return x / c, x * (1 / c)

    def is_power_of_two(c):
        return abs(np.frexp(c)[0]) == 0.5 and np.isfinite(1 / c)

    def sum_of_reversal(x, axis: Axis, axes: Axes):
        return np.flip(x, axes).sum(axis), x.sum(axis)

    def inverse(x, p: Permutation, q: Permutation):
        return x.transpose(p).transpose(q), x.transpose([p[k] for k in q])

    def backwards(x, p: Permutation, q: Permutation):
        return x.transpose(p).transpose(q), x.transpose([q[k] for k in p])

    assert not eqsat.verify(eqsat.rule(dtypes="f")(reciprocal)).ok
    assert eqsat.verify(eqsat.rule(dtypes="f", when=[is_power_of_two, lambda x, c: x.dtype == c.dtype])(reciprocal)).ok
    assert not eqsat.verify(sum_of_reversal).ok
    assert eqsat.verify(eqsat.rule(when=lambda axis, axes: axes == (axis,))(sum_of_reversal)).ok
    assert eqsat.verify(inverse).ok
    assert not eqsat.verify(backwards).ok


def test_a_guard_on_a_large_extent_is_reached():
    assert eqsat.verify(eqsat.rule(when=lambda x: x.shape[-1] == 640)(lambda x: (x[..., :640:2], x[..., ::2]))).ok
    assert eqsat.verify(
        eqsat.rule(when=lambda x: x.shape[-1] > 640)(lambda x: (x[..., :640:2], x[..., ::2]))
    ).counterexample


def test_a_rule_that_nothing_passes_is_not_called_ok():
    verdict = eqsat.verify(eqsat.rule(when=lambda x: False)(lambda x: (x + 1, x)))
    assert not verdict.ok
    assert "unchecked" in str(verdict)


def test_both_directions_are_checked():
    def first_row(x):
        return x[:1].sum(0), x[0] + 0

    assert "raises" in str(eqsat.verify(eqsat.rule(dtypes=np.int64, both_ways=True)(first_row)))


def test_a_rule_without_source_still_gives_a_script():
    scope = {}
    exec("def wrong(x): return x - x, x * 0", scope)
    with np.errstate(all="ignore"):
        exec(str(eqsat.verify(scope["wrong"]).counterexample), scope)
    assert is_different(scope["pattern"], scope["replacement"])


def test_the_search_is_seeded():
    rule = eqsat.rule(dtypes=np.float64)(lambda x: (x / 49, x * (1 / 49)))
    assert str(eqsat.verify(rule)) == str(eqsat.verify(rule))
