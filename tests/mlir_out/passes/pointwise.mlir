// opt: --rules pointwise
// 2 of: linalg.generic
// 1 of: linalg.transpose
// 0 of: stablehlo.
func.func @transpose_stays(%a: tensor<2x3xf32>, %b: tensor<3x2xf32>) -> tensor<3x2xf32> {
  %t = stablehlo.transpose %a, dims = [1, 0] : (tensor<2x3xf32>) -> tensor<3x2xf32>
  %s = stablehlo.add %t, %b : tensor<3x2xf32>
  %r = stablehlo.tan %s : tensor<3x2xf32>
  return %r : tensor<3x2xf32>
}

// -----
// opt: --rules fold,splat,slice,batch
// 1 of: stablehlo.add
// 0 of: linalg.generic
func.func @left_out(%a: tensor<4xf32>) -> tensor<4xf32> {
  %r = stablehlo.add %a, %a : tensor<4xf32>
  return %r : tensor<4xf32>
}

// -----
// opt: --rules pointwise
// 1 of: affine_map<(d0, d1) -> ()>
// 0 of: tensor.extract
func.func @scalar_condition(%p: tensor<i1>, %a: tensor<1x3xi32>, %b: tensor<1x3xi32>) -> tensor<1x3xi32> {
  %r = stablehlo.select %p, %a, %b : tensor<i1>, tensor<1x3xi32>
  return %r : tensor<1x3xi32>
}

// -----
// opt: --rules pointwise --emit linalg-map
// 1 of: linalg.map
// 2 of: tensor.extract
// 0 of: linalg.generic
func.func @scalar_bounds(%low: tensor<f32>, %x: tensor<1x3xf32>, %high: tensor<f32>) -> tensor<1x3xf32> {
  %r = stablehlo.clamp %low, %x, %high : (tensor<f32>, tensor<1x3xf32>, tensor<f32>) -> tensor<1x3xf32>
  return %r : tensor<1x3xf32>
}

// -----
// opt: --rules pointwise
// 1 of: arith.divui
// 1 of: arith.cmpi ult
// 1 of: -> (tensor<5xui8>, tensor<5xi1>)
func.func @the_op_carries_the_sign(%a: tensor<5xui8>, %b: tensor<5xui8>) -> (tensor<5xui8>, tensor<5xi1>) {
  %q = stablehlo.divide %a, %b : tensor<5xui8>
  %p = stablehlo.compare LT, %a, %b : (tensor<5xui8>, tensor<5xui8>) -> tensor<5xi1>
  return %q, %p : tensor<5xui8>, tensor<5xi1>
}

// -----
// opt: --rules pointwise
// 1 of: arith.maxui
func.func @unsigned_of_rank_0(%a: tensor<ui32>, %b: tensor<ui32>) -> tensor<ui32> {
  %r = stablehlo.maximum %a, %b : tensor<ui32>
  return %r : tensor<ui32>
}

// -----
// opt: --rules pointwise
// 2 of: tensor.dim
// 1 of: attrs = {note = "kept", unit}
func.func @dynamic(%a: tensor<?x?xf32>, %b: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %r = stablehlo.multiply %a, %b {note = "kept", unit} : tensor<?x?xf32>
  return %r : tensor<?x?xf32>
}

// -----
// opt: --rules pointwise
// 1 of: complex.abs
// 1 of: complex.mul
func.func @complex(%z: tensor<3xcomplex<f32>>) -> tensor<3xf32> {
  %s = stablehlo.multiply %z, %z : tensor<3xcomplex<f32>>
  %r = stablehlo.abs %s : (tensor<3xcomplex<f32>>) -> tensor<3xf32>
  return %r : tensor<3xf32>
}

// -----
// opt: --rules pointwise
// 1 of: linalg.generic
// 0 of: stablehlo.
func.func @rank_0(%a: tensor<i32>) -> tensor<i32> {
  %r = stablehlo.not %a : tensor<i32>
  return %r : tensor<i32>
}

// -----
// opt: --rules pointwise
// 1 of: scf.for
// 1 of: linalg.generic
// 0 of: stablehlo.
func.func @inside_a_loop(%x: tensor<4xf32>) -> tensor<4xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %r = scf.for %i = %c0 to %c3 step %c1 iter_args(%sum = %x) -> tensor<4xf32> {
    %next = stablehlo.add %sum, %x : tensor<4xf32>
    scf.yield %next : tensor<4xf32>
  }
  return %r : tensor<4xf32>
}
