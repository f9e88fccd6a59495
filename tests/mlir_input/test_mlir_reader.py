"""Reading MLIR: values against NumPy, what is kept for printing, and errors."""

import io
import pickle

import ml_dtypes
import numpy as np
import pytest

import eqsat
from eqsat.frontends.mlir import read_module
from eqsat.interpreter import interpret
from eqsat.ir.mlir_notes import BindExtent, OpText, element_type
from eqsat.ir.types import Symbol
from mlir_input.mlir_samples import SAMPLES, floats, function, spelled

ir = pytest.importorskip("iree.compiler.ir")

NEGATE = function("%x: <?x2xf32>", "<?x2xf32>", "%r0 = stablehlo.negate %x : <?x2xf32>")


def assert_same(found, expected):
    for x, y in zip(*(values if isinstance(values, tuple) else (values,) for values in (found, expected)), strict=True):
        np.testing.assert_allclose(x, y, rtol=1e-5 * bool(np.ndim(y)), atol=1e-6 * bool(np.ndim(y)), strict=True)


@pytest.mark.parametrize("name", SAMPLES)
def test_gives_what_numpy_gives(name):
    text, args, expected = SAMPLES[name]
    assert_same(interpret(read_module(text).program("main", args), *args), expected(*args))
    assert_same(eqsat.optimize(text)(*args), expected(*args))


@pytest.mark.parametrize("name", SAMPLES)
def test_each_symbol_is_bound_before_it_is_used(name):
    program = pickle.loads(pickle.dumps(read_module(SAMPLES[name][0]).program("main")))
    bound = set()
    for node in program.nodes:
        source = node.attr.detail.source if node.op == "call" else None
        if node.op == "param":
            bound.update(node.shape)
        elif isinstance(source, BindExtent):
            bound.add(source.symbol)
        elif isinstance(source, OpText):
            bound.update(extent for type_ in node.attr.results for extent in type_.shape)
        assert {extent for extent in node.shape if isinstance(extent, Symbol)} <= bound


def test_extents_that_must_be_equal_are_one_symbol():
    program = read_module(SAMPLES["enzyme"][0]).program("main")
    assert program.params[0].shape == program.params[1].shape == program.results[1].shape
    assert {node.op for node in program.nodes} == {"param", "batch_concat", "batch_extract"}


def test_an_unknown_op_keeps_its_text_and_shows_its_region():
    body = """
        %r0 = "my.region"(%m) <{level = 2}> ({
          %y = stablehlo.negate %x {note = "a, }b"} : <2xf32>
          "my.yield"(%y) : (<2xf32>) -> ()
        }) {tag} : (memref<?xi8>) -> <2xf32>"""
    text = function("%x: <2xf32>, %m: memref<?xi8>", "<2xf32>", body)
    (call,) = read_module(text, "in.mlir").program("main").effects
    types = ("memref<?xi8>",), ("tensor<2xf32>",), ((),), ("tensor<2xf32>",)
    assert call.attr.detail.source == OpText("my.region", (("level", "2 : i64"),), (("tag", "unit"),), *types)
    (negated,) = call.attr.regions[0].effects[-1].args
    assert (negated.attr, negated.origin) == ("neg", ("in.mlir", 4, 16, (("note", '"a, }b"'),), "stablehlo"))


@pytest.mark.parametrize(
    ("literal", "element", "expected"),
    [
        ("[1.5, 0xFF80, -0.0]", "bf16", np.array([1.5, -np.inf, -0.0], ml_dtypes.bfloat16)),
        ("[(1.0, -2.0), (0x7FC00000, 0.1)]", "complex<f32>", np.array([1 - 2j, complex(np.nan, 0.1)], np.complex64)),
        ("[18446744073709551615, 0]", "ui64", np.array([2**64 - 1, 0], np.uint64)),
        ("[0.5, -3.0]", "f8E5M2", np.array([0.5, -3], ml_dtypes.float8_e5m2)),
        (str([k % 3 == 0 for k in range(203)]).lower(), "i1", np.arange(203) % 3 == 0),
        (str(list(range(-100, 100))), "i17", np.arange(-100, 100)),
        (str([k + 0.5 for k in range(200)]), "f16", np.arange(200, dtype=np.float16) + 0.5),
    ],
    ids=lambda value: value[:8] if isinstance(value, str) else "",
)
def test_constants_keep_their_bits(literal, element, expected):
    type_ = f"<{expected.size}x{element}>"
    op = "stablehlo" if element == "ui64" else "arith"
    (node,) = (
        read_module(function("", type_, f"%r0 = {op}.constant dense<{literal}> : {type_}")).program("main").results
    )
    assert node.attr.array.tobytes() == expected.tobytes() and element_type(node.dtype) == element


def test_a_constant_may_be_a_resource():
    text = function("", "<2xf32>", "%r0 = arith.constant dense_resource<blob> : <2xf32>").replace(
        "resourcetensor", "resource"
    )
    text += '{-# dialect_resources: { builtin: { blob: "0x040000000000803F00000040" } } #-}'
    assert eqsat.optimize(text)().tolist() == [1, 2]


def test_text_bytecode_and_files_agree(tmp_path):
    bytecode, x = io.BytesIO(), floats(3, 2)
    ir.Module.parse(NEGATE, ir.Context()).operation.write_bytecode(bytecode)
    (tmp_path / "a.mlir").write_bytes(("\ufeff// é (\n\n" + NEGATE).replace("\n", "\r\n").encode())
    for source in (NEGATE, NEGATE.encode(), bytecode.getvalue(), tmp_path / "a.mlir"):
        assert_same(pickle.loads(pickle.dumps(eqsat.optimize(source)))(x), -x)


def test_specialises_to_shapes_and_to_sizes_but_not_to_offsets():
    body = "%r0 = tensor.extract_slice %x[%i] [%n] [1] : <?xf32> to <?xf32>"
    fast = eqsat.optimize(function("%x: <?xf32>, %i: index, %n: index", "<?xf32>", body))
    for length, start, size in ((6, 0, 2), (6, 3, 2), (6, 1, 4), (7, 1, 4), (6, 2, 2)):
        x = floats(length)
        assert_same(fast(x, start, size), x[start : start + size])
    assert len(fast.specialisations) == 3


def test_any_layout_of_an_argument_will_do():
    fast, x = eqsat.optimize(NEGATE), floats(2, 2)
    for given in (x, x.T, x[::-1], x.astype(">f4"), x.tolist(), x[:1], x):
        assert_same(fast(given), -np.array(given, np.float32))


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ((), "takes 1 arguments"),
        ((np.ones((3, 2)),), r"argument 0 of @main must be tensor<\?x2xf32>, not float64\[3, 2\]"),
        ((floats(2, 3),), r"not float32\[2, 3\]"),
        (("text",), "argument 0"),
    ],
)
def test_wrong_arguments(args, message):
    with pytest.raises(eqsat.ProgramError, match=message):
        eqsat.optimize(NEGATE)(*args)


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("%r0 = stablehlo.add %x : <2xf32>", eqsat.ProgramError, "<string>:2:"),
        ("%r0 = stablehlo.add %x, %nothing : <2xf32>", eqsat.ProgramError, "<string>:2:25: .*undeclared"),
        ('%r0 = "my.op"(%x) : (<2xf32>) -> <2xf32>', eqsat.UnsupportedError, "<string>:2:7: my.op: "),
        ("%r0 = func.call @main(%x) : (<2xf32>) -> <2xf32>", eqsat.UnsupportedError, "2:7: .*recursive"),
        (
            "%b = enzyme.concat(%x) : (<2xf32>) -> <1x2xf32>\n%r0 = enzyme.extract %b[1] : (<1x2xf32>) -> <2xf32>",
            eqsat.ProgramError,
            "<string>:3:7: .*index 1 is out of bounds",
        ),
        ("%r0 = enzyme.concat(%x) : (<2xf32>) -> <2xf32>", eqsat.ProgramError, "2:7: .*which is not tensor<2xf32>"),
        (
            '%r0 = "my.op"() : () -> tensor<2xf32, #sparse_tensor.encoding<{map = (d) -> (d : compressed)}>>',
            eqsat.EqsatError,
            "sparse",
        ),
        ('%r0 = "my.op"() {a = ' + "[" * 100_000, eqsat.LimitError, "nest past the limit"),
    ],
    ids=range(8),
)
def test_errors_name_the_place_and_the_cause(body, error, message):
    with pytest.raises(error, match=message):
        eqsat.optimize(function("%x: <2xf32>", "<2xf32>", body))(floats(2))


def test_dynamic_extents_that_disagree_are_an_error():
    text, (x, y, s), _ = SAMPLES["dynamic StableHLO"]
    with pytest.raises(eqsat.ProgramError, match=r"6:18: stablehlo.multiply: the shapes \(3,\) and \(2,\)"):
        eqsat.optimize(text)(x, y[:2], s)


def test_calls_that_multiply_are_refused_quickly():
    call = "func.call @f{}(%{}) : (<f32>) -> <f32>"
    bodies = [f"%y = {call.format(k + 1, 'x')}\n%z = {call.format(k + 1, 'y')}\nreturn %z" for k in range(40)]
    text = "".join(
        f"func.func {'private' * bool(k)} @f{k}(%x: <f32>) -> <f32> {{ {body} : <f32> }}\n"
        for k, body in enumerate([*bodies, "return %x"])
    )
    with pytest.raises(eqsat.LimitError, match="limit of 1000 ops"):
        eqsat.optimize(spelled(text), np.float32(1), limits={"ops": 1000})


def test_an_op_with_no_operands_or_results_passes_through():
    text = function("%x: <2xf32>", "<2xf32>", '"my.barrier"() : () -> ()\n%r0 = stablehlo.abs %x : <2xf32>')
    assert '"my.barrier"()' in eqsat.optimize(text).emit("linalg")


def test_the_entry_must_be_clear():
    with pytest.raises(eqsat.ProgramError, match="it has @a, @b"):
        eqsat.optimize("func.func @a() { return }\nfunc.func @b() { return }")
