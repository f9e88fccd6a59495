// opt: --rules pointwise,fold
// 1 of: affine_map<(d0, d1, d2) -> (d2, d0, d1)>
// 0 of: linalg.transpose
func.func @inverse_permutation(%a: tensor<2x3x4xf32>, %b: tensor<3x4x2xf32>) -> tensor<3x4x2xf32> {
  %t = stablehlo.transpose %a, dims = [1, 2, 0] : (tensor<2x3x4xf32>) -> tensor<3x4x2xf32>
  %r = stablehlo.subtract %t, %b : tensor<3x4x2xf32>
  return %r : tensor<3x4x2xf32>
}

// -----
// opt: --rules pointwise,splat,slice,batch
// 1 of: linalg.transpose
// 1 of: linalg.broadcast
func.func @left_out(%a: tensor<2x3xf32>, %b: tensor<2xf32>) -> tensor<3x2xf32> {
  %t = stablehlo.transpose %a, dims = [1, 0] : (tensor<2x3xf32>) -> tensor<3x2xf32>
  %w = stablehlo.broadcast_in_dim %b, dims = [1] : (tensor<2xf32>) -> tensor<3x2xf32>
  %r = stablehlo.subtract %t, %w : tensor<3x2xf32>
  return %r : tensor<3x2xf32>
}

// -----
// opt: --rules pointwise,fold
// 1 of: affine_map<(d0, d1, d2) -> (0, d0)>
// 1 of: linalg.generic
// 0 of: linalg.broadcast
// 0 of: linalg.transpose
func.func @stretched_then_transposed(%a: tensor<1x3xf32>, %b: tensor<3x5x2xf32>) -> tensor<3x5x2xf32> {
  %w = stablehlo.broadcast_in_dim %a, dims = [1, 2] : (tensor<1x3xf32>) -> tensor<2x5x3xf32>
  %t = stablehlo.transpose %w, dims = [2, 1, 0] : (tensor<2x5x3xf32>) -> tensor<3x5x2xf32>
  %r = stablehlo.add %t, %b : tensor<3x5x2xf32>
  return %r : tensor<3x5x2xf32>
}

// -----
// opt: --rules fold
// 1 of: linalg.generic
// 1 of: affine_map<(d0, d1) -> (d1, d0)>
// 1 of: note = 7
// 0 of: linalg.transpose
func.func @linalg_input(%a: tensor<?x3xf32>, %out: tensor<3x?xf32>) -> tensor<3x?xf32> {
  %t = linalg.transpose ins(%a : tensor<?x3xf32>) outs(%out : tensor<3x?xf32>) permutation = [1, 0]
  %r = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"], note = 7}
      ins(%t : tensor<3x?xf32>) outs(%out : tensor<3x?xf32>) {
  ^bb0(%x: f32, %unused: f32):
    %n = arith.negf %x : f32
    linalg.yield %n : f32
  } -> tensor<3x?xf32>
  return %r : tensor<3x?xf32>
}

// -----
// Only the broadcast bounds the inner loop.
// opt: --rules fold
// 1 of: linalg.generic
// 0 of: linalg.broadcast
func.func @loop_keeps_its_bound(%a: tensor<3xf32>) -> tensor<3xf32> {
  %e = tensor.empty() : tensor<3x5xf32>
  %w = linalg.broadcast ins(%a : tensor<3xf32>) outs(%e : tensor<3x5xf32>) dimensions = [1]
  %zero = arith.constant dense<0.0> : tensor<3xf32>
  %r = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>],
                       iterator_types = ["parallel", "reduction"]}
      ins(%w : tensor<3x5xf32>) outs(%zero : tensor<3xf32>) {
  ^bb0(%x: f32, %sum: f32):
    %s = arith.addf %sum, %x : f32
    linalg.yield %s : f32
  } -> tensor<3xf32>
  return %r : tensor<3xf32>
}

// -----
// opt: --rules pointwise,fold
// 0 of: linalg.transpose
// 2 of: affine_map<(d0, d1) -> (d1, d0)>
func.func @shared(%a: tensor<64x96xf32>) -> (tensor<96x64xf32>, tensor<96x64xf32>) {
  %t = stablehlo.transpose %a, dims = [1, 0] : (tensor<64x96xf32>) -> tensor<96x64xf32>
  %r = stablehlo.negate %t : tensor<96x64xf32>
  %s = stablehlo.sqrt %t : tensor<96x64xf32>
  return %r, %s : tensor<96x64xf32>, tensor<96x64xf32>
}
