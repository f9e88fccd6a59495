"""Attributes and element types that StableHLO allows and its conformance cases leave out."""

import ml_dtypes
import numpy as np
import pytest

import eqsat
from eqsat.cli.opt import optimize_text
from eqsat.options import Options
from mlir_input.mlir_samples import function

pytest.importorskip("iree.compiler.ir")

from mlir_oracles import FORMS, assert_same, op_counts, parsed, read_back, run_xla

F32, C64 = np.float32, np.complex64


def one_op(name, operands, result, attributes="", region=""):
    """`operands` are the types, as one string."""
    types = operands.split(", ")
    names = [f"%a{k}" for k in range(len(types))]
    body = f'%r0 = "stablehlo.{name}"({", ".join(names)}) {region} {{{attributes}}} : ({operands}) -> {result}'
    return function(", ".join(map(": ".join, zip(names, types))), result, body)


def reduction(name, element, count=3):
    scalar = f"<{element}>"
    region = f"({{ ^bb0(%p: {scalar}, %q: {scalar}): %s = stablehlo.{name} %p, %q : {scalar}\n"
    region += f"stablehlo.return %s : {scalar} }})"
    return one_op("reduce", f"<{count}x{element}>, {scalar}", scalar, "dimensions = array<i64: 0>", region)


def printed(text, form="stablehlo"):
    result = optimize_text(text, form, Options())
    parsed(result)
    return result


INNER = "dot_dimension_numbers = #stablehlo.dot<lhs_contracting_dimensions = [0], rhs_contracting_dimensions = [0]>"
IN_DOUBLE = f"""{INNER}, algorithm = #stablehlo.dot_algorithm<lhs_precision_type = f64, rhs_precision_type = f64,
    accumulation_type = f64, lhs_component_count = 1, rhs_component_count = 1, num_primitive_operations = 1,
    allow_imprecise_accumulation = false>"""
FOURIER = "fft_type = #stablehlo<fft_type {}>, fft_length = array<i64: {}>"

VALUES = {
    "a dot of floats with an integer result": (
        one_op("dot_general", "<2xf32>, <2xf32>", "<i32>", INNER),
        (F32([0.5, 0.25]), F32([6, 8])),
        np.int32(5),
    ),
    "a complex dot with a real result": (
        one_op("dot_general", "<1xcomplex<f32>>, <1xcomplex<f32>>", "<f32>", INNER),
        (C64([2j]), C64([1 + 3j])),
        F32(-6),
    ),
    "an algorithm with a wider sum": (
        one_op("dot_general", "<3xf32>, <3xf32>", "<f32>", IN_DOUBLE),
        (F32([2**30, 1, 2**15]), F32([1, 1, -(2**15)])),
        F32(1),
    ),
    "a sum of negative zeros": (reduction("add", "f32"), (F32([-0.0] * 3), F32(-0.0)), F32(-0.0)),
    "a sum that cancels": (reduction("add", "f32"), (F32([-1, 1, -0.0]), F32(-0.0)), F32(0)),
    "a sum of nothing": (reduction("add", "f32", 0), (F32([]), F32(-0.0)), F32(-0.0)),
    "the sign of a complex number that is not finite": (
        one_op("sign", "<3xcomplex<f32>>", "<3xcomplex<f32>>"),
        (C64([complex("inf+nanj"), complex("inf+1j"), 2j]),),
        C64([np.nan, np.nan, 1j]),
    ),
    "a bitcast to a wider complex type": (
        one_op("bitcast_convert", "<1x2xcomplex<f32>>", "<1xcomplex<f64>>"),
        (C64([[1 + 2j, 3 + 4j]]),),
        C64([1 + 2j, 3 + 4j]).view(np.complex128),
    ),
    "a complex transform takes its length from the operand": (
        one_op("fft", "<4xcomplex<f32>>", "<4xcomplex<f32>>", FOURIER.format("FFT", 2)),
        (C64([0, 0, 3, 0]),),
        C64([3, -3, 3, -3]),
    ),
    "a transform to no samples": (
        one_op("fft", "<1xcomplex<f32>>", "<0xf32>", FOURIER.format("IRFFT", 0)),
        (C64([1]),),
        F32([]),
    ),
    "a slice whose type leaves its size open": (
        one_op("dynamic_slice", "<3xf32>, <i32>", "<?xf32>", "slice_sizes = array<i64: 2>"),
        (F32([4, 5, 6]), np.int32(7)),
        F32([5, 6]),
    ),
}


@pytest.mark.parametrize("name", VALUES)
def test_values(name):
    text, args, wanted = VALUES[name]
    args, wanted = [np.asarray(x) for x in args], [np.asarray(wanted)]
    assert_same([eqsat.optimize(text)(*args)], wanted)
    assert_same(read_back(printed(text), *args), wanted)


def test_a_complex_cube_root_is_the_principal_one():
    fast = eqsat.optimize(one_op("cbrt", "<4xcomplex<f32>>", "<4xcomplex<f32>>"))
    np.testing.assert_allclose(fast(C64([-8, -2 - 2j, 0, np.inf])), [1 + 3**0.5 * 1j, 1 - 1j, 0, np.inf], 1e-6)


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        (one_op("dot_general", "<3xf32>, <3xf32>", "<f32>", IN_DOUBLE), "accumulation_type = f64"),
        (
            one_op(
                "tanh",
                "<2xf32>",
                "<2xf32>",
                "result_accuracy = #stablehlo.result_accuracy<mode = #stablehlo.result_accuracy_mode<HIGHEST>>",
            ),
            "result_accuracy_mode<HIGHEST>",
        ),
        (one_op("optimization_barrier", "<2xf32>", "<2xf32>"), "optimization_barrier"),
        (one_op("remainder", "<complex<f32>>, <complex<f32>>", "<complex<f32>>"), "stablehlo.remainder"),
        (one_op("bitcast_convert", "<2xf4E2M1FN>", "<i8>"), "bitcast_convert"),
        (one_op("imag", "<f8E8M0FNU>", "<f8E8M0FNU>"), "stablehlo.imag"),
        (one_op("dot_general", "<3xf8E8M0FNU>, <3xf8E8M0FNU>", "<f8E8M0FNU>", INNER), "dot_general"),
        *(
            (function(f"%x: {x}", "<i1>", f"%r0 = stablehlo.compare LT, %x, %x, {order} : ({x}, {x}) -> <i1>"), order)
            for x, order in (("<f8E8M0FNU>", "TOTALORDER"), ("<i32>", "UNSIGNED"))
        ),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
@pytest.mark.parametrize("form", ["linalg", "stablehlo"])
def test_an_op_that_no_other_can_stand_for_is_kept(text, kept, form):
    assert kept in printed(text, form)


@pytest.mark.parametrize("precision", ["DEFAULT", "HIGH", "HIGHEST"])
def test_precision_survives_fusion(precision):
    body = f"""%p = stablehlo.dot_general %x, %x, contracting_dims = [1] x [0], precision = [DEFAULT, {precision}]
        : (<4x4xf32>, <4x4xf32>) -> <4x4xf32>
        %r0 = stablehlo.tanh %p : <4x4xf32>"""
    source = function("%x: <4x4xf32>", "<4x4xf32>", body)
    for text in (printed(source), eqsat.optimize(source).emit("stablehlo")):
        assert ("precision = [HIGHEST, HIGHEST]" in text) == (precision != "DEFAULT")
        assert "attributes" not in text
    assert "stablehlo" not in printed(source, "linalg")


@pytest.mark.parametrize(
    ("name", "element", "dtype", "values", "wanted"),
    [
        ("maximum", "f8E4M3FN", ml_dtypes.float8_e4m3fn, [-3, -2, -5, -448], -2),
        ("minimum", "f8E5M2FNUZ", ml_dtypes.float8_e5m2fnuz, [3, 2, 5, 6], 2),
        ("maximum", "i4", ml_dtypes.int4, [-7, -8, -8, -8], -7),
        ("minimum", "ui4", ml_dtypes.uint4, [15, 14, 15, 15], 14),
        ("and", "i4", ml_dtypes.int4, [-1, -3, -2, -1], -4),
        ("and", "ui4", ml_dtypes.uint4, [15, 13, 14, 15], 12),
    ],
)
def test_reductions_of_types_that_are_only_printed(name, element, dtype, values, wanted):
    printed(reduction(name, element), "linalg")
    (found,) = run_xla(printed(reduction(name, element)), np.array(values[:3], dtype), np.array(values[3], dtype))
    assert float(found) == wanted


@pytest.mark.parametrize(
    ("text", "args"),
    [
        (one_op("dynamic_iota", "<1xi32>", "<?xf32>", "iota_dimension = 0"), ([-2],)),
        (
            one_op("dynamic_broadcast_in_dim", "<f32>, <1xi32>", "<?xf32>", "broadcast_dimensions = array<i64>"),
            (1, [-2]),
        ),
        (one_op("real_dynamic_slice", "<2xf32>" + ", <1xi32>" * 3, "<?xf32>"), ([1, 2], [0], [2], [0])),
        (one_op("dynamic_pad", "<2xf32>, <f32>" + ", <1xi32>" * 3, "<?xf32>"), ([1, 2], 0, [0], [0], [-1])),
        (
            one_op(
                "dynamic_gather",
                "<2xf32>, <1xi32>, <1xi32>",
                "<?xf32>",
                "dimension_numbers = #stablehlo.gather<offset_dims = [0], start_index_map = [0]>",
            ),
            ([1, 2], [0], [3]),
        ),
    ],
    ids=range(5),
)
def test_sizes_that_come_as_operands_are_checked(text, args):
    with pytest.raises(eqsat.ProgramError, match=r"<string>:2:\d+: stablehlo\.\w+: the "):
        eqsat.optimize(text)(*args)


@pytest.mark.parametrize("element", ["i17", "i128"])
def test_integers_that_stablehlo_lacks(element):
    some, two = f"<?x{element}>", f"<2x{element}>"
    body = f"""%first = arith.constant 0 : index
        %r0 = tensor.dim %x, %first : {some}
        %r1 = tensor.cast %y : {two} to {some}
        %r2 = arith.constant dense<[1, -2]> : {two}"""
    for form in FORMS:
        assert op_counts(printed(function(f"%x: {some}, %y: {two}", f"index, {some}, {two}", body), form))["tensor.dim"]
    doubling = function(f"%x: {some}", some, f"%r0 = arith.addi %x, %x : {some}")
    printed(doubling, "linalg")
    with pytest.raises(eqsat.UnsupportedError, match=f"<string>:2:7: StableHLO has no type {element}"):
        printed(doubling)
