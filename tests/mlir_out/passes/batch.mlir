// opt: --rules batch
// 1 of: tensor.extract_slice %arg0[1, 0] [1, 10] [1, 1] : tensor<2x10xf32> to tensor<10xf32>
// 0 of: enzyme.
func.func @extract(%x: tensor<2x10xf32>) -> tensor<10xf32> {
  %r = enzyme.extract %x[1] : (tensor<2x10xf32>) -> tensor<10xf32>
  return %r : tensor<10xf32>
}

// -----
// opt: --rules pointwise,fold,splat,slice
// 1 of: enzyme.extract
// 1 of: enzyme.concat
// 0 of: tensor.
// iree: no
func.func @left_out(%a: f32, %b: f32) -> f32 {
  %c = enzyme.concat(%a, %b) : (f32, f32) -> tensor<2xf32>
  %r = enzyme.extract %c[1] : (tensor<2xf32>) -> f32
  return %r : f32
}

// -----
// opt: --rules batch
// 2 of: tensor.expand_shape
// 1 of: tensor.concat
func.func @concat(%a: tensor<3xf32>, %b: tensor<3xf32>) -> tensor<2x3xf32> {
  %r = enzyme.concat(%a, %b) : (tensor<3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  return %r : tensor<2x3xf32>
}

// -----
// opt: --rules batch
// 1 of: tensor.from_elements
// 1 of: tensor.extract %
// 0 of: tensor.concat
// iree: no
func.func @scalars(%x: tensor<2xf64>, %a: f64, %b: f64, %c: f64) -> (f64, tensor<3xf64>) {
  %e = enzyme.extract %x[1] : (tensor<2xf64>) -> f64
  %s = enzyme.concat(%a, %b, %c) : (f64, f64, f64) -> tensor<3xf64>
  return %e, %s : f64, tensor<3xf64>
}

// -----
// opt: --rules batch
// 1 of: tensor.from_elements
// 2 of: tensor.extract %
// 1 of: arith.mulf
// 0 of: tensor.concat
func.func @work_between_scalars(%x: tensor<2xf32>) -> tensor<2xf32> {
  %a = enzyme.extract %x[0] : (tensor<2xf32>) -> f32
  %b = enzyme.extract %x[1] : (tensor<2xf32>) -> f32
  %p = arith.mulf %a, %b : f32
  %r = enzyme.concat(%p, %a) : (f32, f32) -> tensor<2xf32>
  return %r : tensor<2xf32>
}

// -----
// opt: --rules batch
// 0 of: enzyme.
// 1 of: tensor.extract_slice
// 1 of: tensor.concat
func.func @dynamic(%x: tensor<2x?xf32>, %a: tensor<?xf32>) -> tensor<2x?xf32> {
  %e = enzyme.extract %x[1] : (tensor<2x?xf32>) -> tensor<?xf32>
  %r = enzyme.concat(%e, %a) : (tensor<?xf32>, tensor<?xf32>) -> tensor<2x?xf32>
  return %r : tensor<2x?xf32>
}

// -----
// opt: --rules batch
// 1 of: return %arg1
// 0 of: tensor.
func.func @cancels(%a: tensor<3xf32>, %b: tensor<3xf32>) -> tensor<3xf32> {
  %c = enzyme.concat(%a, %b) : (tensor<3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  %r = enzyme.extract %c[1] : (tensor<2x3xf32>) -> tensor<3xf32>
  return %r : tensor<3xf32>
}
