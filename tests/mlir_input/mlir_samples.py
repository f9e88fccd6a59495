"""Small modules, each with arguments and what NumPy makes of them."""

import re

import numpy as np

RANDOM = np.random.default_rng(1)


def spelled(text):
    """`<2x3xf32>` stands for `tensor<2x3xf32>`."""
    return re.sub(r"(?<![\w>.#<])<((?:[\d?]+x)*(?:u?[if]\d\w*|bf16|index|complex<f\d+>))>", r"tensor<\1>", text)


def function(parameters, results, body):
    """A function whose results are %r0, %r1 and so on."""
    names = ", ".join(f"%r{k}" for k in range(len(results.split(", "))))
    return spelled(f"func.func @main({parameters}) -> ({results}) {{\n{body}\nreturn {names} : {results}\n}}")


def floats(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def generic(maps, iterators):
    loops = ", ".join("ijk"[: len(iterators)])
    listed = ", ".join(f"affine_map<({loops}) -> ({results})>" for results in maps)
    kinds = ", ".join('"parallel"' if letter == "p" else '"reduction"' for letter in iterators)
    return f"linalg.generic {{indexing_maps = [{listed}], iterator_types = [{kinds}]}}"


def assigned(x, where, value):
    x = x.copy()
    x[where] = value
    return x


SAMPLES = {
    "permuted generic with two results": (
        function("%x: <2x3x4xf32>, %s: f32", "<3x4x2xf32>, <2x3x4xindex>", f"""
            %e = tensor.empty() : <3x4x2xf32>
            %f = tensor.empty() : <2x3x4xindex>
            %r0, %r1 = {generic(["i, j, k", "j, k, i", "i, j, k"], "ppp")}
                ins(%x : <2x3x4xf32>) outs(%e, %f : <3x4x2xf32>, <2x3x4xindex>) {{
              ^bb0(%a: f32, %o: f32, %p: index):
                %m = arith.mulf %a, %s : f32
                %j = linalg.index 1 : index
                linalg.yield %m, %j : f32, index
            }} -> (<3x4x2xf32>, <2x3x4xindex>)"""),
        (floats(2, 3, 4), np.float32(3)),
        lambda x, s: (x.transpose(1, 2, 0) * s, np.indices(x.shape)[1]),
    ),
    "windowed sum into an initial value": (
        function("%x: <9xf32>, %w: <3xf32>, %init: <4xf32>", "<4xf32>", f"""
            %r0 = {generic(["2 * i + 2 - j", "j", "i"], "pr")} ins(%x, %w : <9xf32>, <3xf32>)
                outs(%init : <4xf32>) {{
              ^bb0(%a: f32, %b: f32, %o: f32):
                %m = arith.mulf %a, %b : f32
                %t = arith.addf %m, %o : f32
                linalg.yield %t : f32
            }} -> <4xf32>"""),
        (floats(9), floats(3), floats(4)),
        lambda x, w, init: np.convolve(x, w, "valid")[::2] + init,
    ),
    "digits in a map": (
        function("%x: <2x3xf32>", "<6xf32>", f"""
            %e = tensor.empty() : <6xf32>
            %r0 = {generic(["i floordiv 3, (i + 1) mod 3", "i"], "p")} ins(%x : <2x3xf32>) outs(%e : <6xf32>) {{
              ^bb0(%a: f32, %o: f32):
                linalg.yield %a : f32
            }} -> <6xf32>"""),
        (floats(2, 3),),
        lambda x: np.roll(x, -1, 1).ravel(),
    ),
    "diagonal output": (
        function("%x: <3xf32>, %base: <3x3xf32>", "<3x3xf32>", f"""
            %r0 = {generic(["i", "i, i"], "p")} ins(%x : <3xf32>) outs(%base : <3x3xf32>) {{
              ^bb0(%a: f32, %o: f32):
                %t = arith.addf %a, %o : f32
                linalg.yield %t : f32
            }} -> <3x3xf32>"""),
        (floats(3), floats(3, 3)),
        lambda x, base: base + np.diag(x),
    ),
    "coupled reduction": (
        function("%x: <?x?xf32>, %v: <?xf32>, %p: <?xindex>", "<?xf32>, <?xindex>", f"""
            %r0, %r1 = {generic(["j, i", "i", "i"], "pr")} ins(%x : <?x?xf32>) outs(%v, %p : <?xf32>, <?xindex>) {{
              ^bb0(%a: f32, %best: f32, %at: index):
                %j = linalg.index 1 : index
                %c = arith.cmpf ogt, %a, %best : f32
                %m = arith.select %c, %a, %best : f32
                %n = arith.select %c, %j, %at : index
                linalg.yield %m, %n : f32, index
            }} -> (<?xf32>, <?xindex>)"""),
        (floats(5, 3), np.full(3, -9, np.float32), np.zeros(3, np.int64)),
        lambda x, v, p: (x.max(0), x.argmax(0)),
    ),
    "lookup and branch in a body": (
        function("%t: <?x3xf32>, %at: <4xi32>", "<4xf32>", """
            %e = tensor.empty() : <4xf32>
            %c1 = arith.constant 1 : index
            %r0 = linalg.map ins(%at : <4xi32>) outs(%e : <4xf32>) (%a: i32, %o: f32) {
                %i = arith.index_cast %a : i32 to index
                %c = arith.cmpi sge, %i, %c1 : index
                %v = scf.if %c -> f32 {
                  %u = tensor.extract %t[%i, %c1] : <?x3xf32>
                  scf.yield %u : f32
                } else {
                  %z = arith.constant 7.0 : f32
                  scf.yield %z : f32
                }
                linalg.yield %v : f32
            }"""),
        (floats(5, 3), np.array([4, -20, 1, 0], np.int32)),
        lambda t, at: np.where(at >= 1, t[at.clip(0), 1], np.float32(7)),
    ),
    "named ops": (
        function("%a: <?x3xf32>, %b: <4x3xf32>, %v: <4xf32>", "<?x4xf32>, <?xf32>, <?xf32>", """
            %c0 = arith.constant 0 : index
            %one = arith.constant 1.0 : f32
            %n = tensor.dim %a, %c0 : <?x3xf32>
            %e = tensor.empty(%n) : <?x4xf32>
            %et = tensor.empty() : <3x4xf32>
            %t = linalg.transpose ins(%b : <4x3xf32>) outs(%et : <3x4xf32>) permutation = [1, 0]
            %bias = linalg.broadcast ins(%v : <4xf32>) outs(%e : <?x4xf32>) dimensions = [0]
            %m = linalg.matmul ins(%a, %t : <?x3xf32>, <3x4xf32>) outs(%bias : <?x4xf32>) -> <?x4xf32>
            %r0 = linalg.elementwise <tanh> ins(%m : <?x4xf32>) outs(%e : <?x4xf32>) -> <?x4xf32>
            %ev = tensor.empty(%n) : <?xf32>
            %ones = linalg.fill ins(%one : f32) outs(%ev : <?xf32>) -> <?xf32>
            %r1 = linalg.reduce { arith.maximumf } ins(%m : <?x4xf32>) outs(%ones : <?xf32>) dimensions = [1]
            %r2 = linalg.matvec ins(%m, %v : <?x4xf32>, <4xf32>) outs(%ones : <?xf32>) -> <?xf32>"""),
        (floats(5, 3), floats(4, 3), floats(4)),
        lambda a, b, v: (np.tanh(m := a @ b.T + v), m.max(1, initial=1), m @ v + 1),
    ),
    "signless integers": (
        function("%a: <4xi8>, %b: <4xi8>", "<4xi8>, <4xi8>, <4xi1>, <4xi32>, <4xi32>, <4xi1>, <4xi8>", """
            %r0 = arith.divui %a, %b : <4xi8>
            %r1 = arith.ceildivsi %a, %b : <4xi8>
            %r2 = arith.cmpi ult, %a, %b : <4xi8>
            %r3 = arith.extui %a : <4xi8> to <4xi32>
            %r4 = arith.extsi %r2 : <4xi1> to <4xi32>
            %odd = arith.trunci %a : <4xi8> to <4xi1>
            %r5 = arith.addi %odd, %r2 : <4xi1>
            %r6 = math.cttz %a : <4xi8>"""),
        (np.array([-7, 7, 100, 0], np.int8), np.array([2, -2, 3, 5], np.int8)),
        lambda a, b: (
            ((u := a.view(np.uint8)) // (v := b.view(np.uint8))).view(np.int8), -(-a // b), u < v, u.astype(np.int32),
            -(u < v).astype(np.int32), (a % 2 == 1) ^ (u < v), np.array([0, 0, 2, 8], np.int8),
        ),
    ),
    "unordered comparisons": (
        function("%a: <4xf32>, %b: <4xf32>", "<4xi1>, <4xi1>, <4xi1>, <4xi1>", """
            %r0 = arith.cmpf one, %a, %b : <4xf32>
            %r1 = arith.cmpf ueq, %a, %b : <4xf32>
            %r2 = arith.cmpf ule, %a, %b : <4xf32>
            %r3 = arith.cmpf uno, %a, %b : <4xf32>"""),
        (np.array([1, 2, np.nan, 3], np.float32), np.array([2, 2, 1, 1], np.float32)),
        lambda a, b: tuple(np.array(row, bool) for row in ([1, 0, 0, 1], [0, 1, 1, 0], [1, 1, 1, 0], [0, 0, 1, 0])),
    ),
    "static slices": (
        function("%x: <4x6xf32>, %s: f32",
                 "<3xf32>, <4x6xf32>, <2x2x6xf32>, <48xf32>, <5x8xf32>, <2xf32>, <2x6xf32>", """
            %c1 = arith.constant 1 : index
            %c2 = arith.constant 2 : index
            %c0 = arith.constant 0 : index
            %c6 = arith.constant 6 : index
            %r0 = tensor.extract_slice %x[2, 1] [1, 3] [1, 2] : <4x6xf32> to <3xf32>
            %r1 = tensor.insert_slice %r0 into %x[1, 5] [3, 1] [1, 1] : <3xf32> into <4x6xf32>
            %r2 = tensor.expand_shape %x [[0, 1], [2]] output_shape [2, 2, 6] : <4x6xf32> into <2x2x6xf32>
            %j = tensor.concat dim(1) %x, %r1 : (<4x6xf32>, <4x6xf32>) -> <4x12xf32>
            %r3 = tensor.collapse_shape %j [[0, 1]] : <4x12xf32> into <48xf32>
            %r4 = tensor.pad %x low[1, 0] high[0, 2] {
              ^bb0(%i: index, %k: index):
                tensor.yield %s : f32
            } : <4x6xf32> to <5x8xf32>
            %v = tensor.extract %x[%c1, %c2] : <4x6xf32>
            %r5 = tensor.from_elements %v, %s : <2xf32>
            %r6 = flow.tensor.slice %x[%c1, %c0 for %c2, %c6] : <4x6xf32> -> <2x6xf32>"""),
        (floats(4, 6), np.float32(2)),
        lambda x, s: (
            x[2, 1::2], y := assigned(x, np.s_[1:, 5], x[2, 1::2]), x.reshape(2, 2, 6), np.hstack([x, y]).ravel(),
            np.pad(x, ((1, 0), (0, 2)), constant_values=s), np.array([x[1, 2], s]), x[1:3],
        ),
    ),
    "run-time slices": (
        function("%x: <?x6xf32>, %i: index, %n: index", "<?x6xf32>, <2xf32>, <?x6xf32>, <?x6xf32>, <?xf32>", """
            %r0 = tensor.extract_slice %x[%i, 0] [%n, 6] [1, 1] : <?x6xf32> to <?x6xf32>
            %r1 = tensor.extract_slice %x[%i, %i] [1, 2] [1, 3] : <?x6xf32> to <2xf32>
            %r2 = tensor.insert_slice %r1 into %x[0, %i] [1, 2] [1, 2] : <2xf32> into <?x6xf32>
            %r3 = tensor.concat dim(0) %r0, %x : (<?x6xf32>, <?x6xf32>) -> <?x6xf32>
            %r4 = tensor.collapse_shape %r0 [[0, 1]] : <?x6xf32> into <?xf32>"""),
        (floats(5, 6), np.int64(1), np.int64(3)),
        lambda x, i, n: (x[1:4], x[1, 1::3], assigned(x, np.s_[0, 1:4:2], x[1, 1::3]), np.vstack([x[1:4], x]),
                         x[1:4].ravel()),
    ),
    "enzyme": (
        function("%a: <?xf32>, %b: <?xf32>, %s: f32", "<2x?xf32>, <?xf32>, f32", """
            %r0 = enzyme.concat(%a, %b) : (<?xf32>, <?xf32>) -> <2x?xf32>
            %r1 = enzyme.extract %r0[1] : (<2x?xf32>) -> <?xf32>
            %p = enzyme.concat(%s, %s) : (f32, f32) -> <2xf32>
            %r2 = enzyme.extract %p[0] : (<2xf32>) -> f32"""),
        (floats(3), floats(3), np.float32(2)),
        lambda a, b, s: (np.stack([a, b]), b, s),
    ),
    "scf loops": (
        function("%x: <3xf32>, %n: index", "<3xf32>, index, index", """
            %c0 = arith.constant 0 : index
            %c2 = arith.constant 2 : index
            %r0 = scf.for %i = %c0 to %n step %c2 iter_args(%y = %x) -> <3xf32> {
              %z = stablehlo.add %y, %x : <3xf32>
              scf.yield %z : <3xf32>
            }
            %r1 = scf.while (%k = %c2) : (index) -> index {
              %square = arith.muli %k, %k : index
              %more = arith.cmpi slt, %k, %n : index
              scf.condition(%more) %square : index
            } do {
              ^bb0(%m: index):
                scf.yield %m : index
            }
            %r2 = scf.index_switch %n -> index
              case 3 { scf.yield %c0 : index }
              case 5 { scf.yield %r1 : index }
              default { scf.yield %c2 : index }"""),
        (floats(3), np.int64(5)),
        lambda x, n: (x + x + x + x, np.int64(256), np.int64(256)),
    ),
    "scatter skips elements, and mixes its inputs": (
        function("%x: <4xf32>, %y: <4xf32>, %at: <2x1xi32>, %u: <2x2xf32>", "<4xf32>, <4xf32>", """
            %r0, %r1 = "stablehlo.scatter"(%x, %y, %at, %u, %u) ({
              ^bb0(%a: <f32>, %b: <f32>, %c: <f32>, %d: <f32>):
                %s = stablehlo.add %b, %c : <f32>
                stablehlo.return %s, %a : <f32>, <f32>
            }) {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1],
                scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}
              : (<4xf32>, <4xf32>, <2x1xi32>, <2x2xf32>, <2x2xf32>) -> (<4xf32>, <4xf32>)"""),
        (floats(4), floats(4), np.array([[-1], [3]], np.int32), floats(2, 2)),
        lambda x, y, at, u: (assigned(x, [0, 3], y[[0, 3]] + [u[0, 1], u[1, 0]]), assigned(y, [0, 3], x[[0, 3]])),
    ),
    "stable sort by an odd comparator": (
        function("%x: <13x2xi32>", "<13x2xi32>", """
            %r0 = "stablehlo.sort"(%x) ({
              ^bb0(%a: <i32>, %b: <i32>):
                %four = stablehlo.constant dense<4> : <i32>
                %p = stablehlo.divide %a, %four : <i32>
                %q = stablehlo.divide %b, %four : <i32>
                %c = stablehlo.compare GE, %p, %q : (<i32>, <i32>) -> <i1>
                %less = stablehlo.not %c : <i1>
                stablehlo.return %less : <i1>
            }) {dimension = 0, is_stable = true} : (<13x2xi32>) -> <13x2xi32>"""),
        (RANDOM.integers(0, 16, (13, 2)).astype(np.int32),),
        lambda x: np.take_along_axis(x, np.argsort(x // 4, 0, kind="stable"), 0),
    ),
    "triangular solves": (
        function("%m: <3x3xf64>, %b: <2x3xf64>", "<3x3xf64>, <2x3xf64>", """
            %r0 = stablehlo.cholesky %m, lower = false : <3x3xf64>
            %r1 = "stablehlo.triangular_solve"(%r0, %b) {left_side = false, lower = false, unit_diagonal = false,
                transpose_a = #stablehlo<transpose TRANSPOSE>} : (<3x3xf64>, <2x3xf64>) -> <2x3xf64>"""),
        (np.eye(3) * 3 + 1, RANDOM.random((2, 3))),
        lambda m, b: (np.linalg.cholesky(m).T, b @ np.linalg.inv(np.linalg.cholesky(m))),
    ),
    "dynamic StableHLO": (
        function("%x: <?xf32>, %y: <?xf32>, %s: <f32>", "<?xf32>", """
            %n = stablehlo.get_dimension_size %x, dim = 0 : (<?xf32>) -> <i32>
            %shape = stablehlo.reshape %n : (<i32>) -> <1xi32>
            %b = stablehlo.dynamic_broadcast_in_dim %s, %shape, dims = [] : (<f32>, <1xi32>) -> <?xf32>
            %p = stablehlo.multiply %x, %y : <?xf32>
            %r0 = stablehlo.add %p, %b : <?xf32>"""),
        (floats(3), floats(3), np.float32(2)),
        lambda x, y, s: x * y + s,
    ),
    "fused multiply-add rounds once": (
        function("%a: f32, %b: f32, %c: f32", "f32", "%r0 = math.fma %a, %b, %c : f32"),
        (np.float32(1 + 2**-12), np.float32(1 + 2**-12), np.float32(2**-60)),
        lambda a, b, c: np.float32(1 + 2**-11 + 2**-23),
    ),
}  # fmt: skip
