"""A module with `?` stays dynamic in every form, and gives the same values at several sizes."""

import numpy as np
import pytest

from eqsat.cli.opt import optimize_text
from eqsat.options import Options
from mlir_oracles import FORMS, assert_same, compile_iree, read_back, run_xla_refined

X, COLUMNS, ROWS = "tensor<?x?xf32>", "tensor<?xf32>", "tensor<?x3xf32>"
RESULTS = f"{X}, {X}, {COLUMNS}, {X}, {ROWS}, {X}, {X}, {X}, {X}, tensor<1x?x?xf32>, tensor<?xi32>"
SOURCE = f"""
func.func @main(%x: {X}, %bias: {COLUMNS}, %at: tensor<i32>) -> ({RESULTS}) {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %rows = tensor.dim %x, %c0 : {X}
  %columns = tensor.dim %x, %c1 : {X}
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %empty = tensor.empty(%rows, %columns) : {X}
  %wide = linalg.broadcast ins(%bias : {COLUMNS}) outs(%empty : {X}) dimensions = [0]
  %two = arith.constant 2.0 : f32
  %twos = tensor.splat %two[%rows, %columns] : {X}
  %sum = stablehlo.add %x, %wide : {X}
  %scaled = stablehlo.multiply %sum, %twos : {X}
  %turned = stablehlo.transpose %scaled, dims = [1, 0] : ({X}) -> {X}
  %reversed = stablehlo.reverse %x, dims = [1] : {X}
  %total = stablehlo.reduce(%sum init: %zero) applies stablehlo.add across dimensions = [1]
      : ({X}, tensor<f32>) -> {COLUMNS}
  %product = stablehlo.dot_general %x, %turned, contracting_dims = [1] x [0] : ({X}, {X}) -> {X}
  %strided = tensor.extract_slice %sum[0, 0] [%rows, 3] [1, 2] : {X} to {ROWS}
  %fewer = arith.subi %rows, %c1 : index
  %rest = tensor.extract_slice %x[1, 0] [%fewer, %columns] [1, 1] : {X} to {X}
  %joined = stablehlo.concatenate %rest, %x, dim = 0 : ({X}, {X}) -> {X}
  %patch = stablehlo.constant dense<[[7.0, 8.0]]> : tensor<1x2xf32>
  %patched = stablehlo.dynamic_update_slice %x, %patch, %at, %at
      : ({X}, tensor<1x2xf32>, tensor<i32>, tensor<i32>) -> {X}
  %inserted = tensor.insert_slice %rest into %x[0, 0] [%fewer, %columns] [1, 1] : {X} into {X}
  %padded = stablehlo.pad %x, %zero, low = [1, 0], high = [0, 2], interior = [0, 0] : ({X}, tensor<f32>) -> {X}
  %stacked = enzyme.concat(%reversed) : ({X}) -> tensor<1x?x?xf32>
  %places = tensor.empty(%rows) : tensor<?xi32>
  %counted = linalg.generic {{indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}}
      outs(%places : tensor<?xi32>) {{
  ^bb0(%unused: i32):
    %i = linalg.index 0 : index
    %back = arith.subi %rows, %i : index
    %narrow = arith.index_cast %back : index to i32
    linalg.yield %narrow : i32
  }} -> tensor<?xi32>
  return %turned, %reversed, %total, %product, %strided, %joined, %patched, %inserted, %padded, %stacked, %counted
      : {RESULTS}
}}"""
RULES = [("batch",), ("pointwise", "batch"), ("default",)]


def calls():
    rng = np.random.default_rng(0)
    for rows, columns in ((2, 5), (7, 9)):
        x, bias = (rng.integers(1, 9, shape).astype(np.float32) for shape in ((rows, columns), columns))
        args = (x, bias, np.array(4, np.int32))
        yield args, read_back(SOURCE, *args)


@pytest.mark.parametrize("rules", RULES, ids=",".join)
@pytest.mark.parametrize("form", FORMS)
def test_reads_back(form, rules):
    text = optimize_text(SOURCE, form, Options(rules))
    assert f"-> ({RESULTS})" in text
    again = optimize_text(text, form, Options())
    for args, wanted in calls():
        assert_same(read_back(text, *args), wanted)
        assert_same(read_back(again, *args), wanted)


def test_xla_agrees():
    text = optimize_text(SOURCE, "stablehlo", Options())
    for args, wanted in calls():
        assert_same(run_xla_refined(text, *args), wanted)


def test_iree_agrees():
    run = compile_iree(optimize_text(SOURCE, "flow", Options()))
    for args, wanted in calls():
        assert_same(run("main", *args), wanted)
