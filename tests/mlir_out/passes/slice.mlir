// opt: --rules slice --emit flow
// 1 of: flow.tensor.slice
// 0 of: tensor.extract_slice
func.func @rows(%x: tensor<5x6xf32>) -> tensor<2x6xf32> {
  %r = tensor.extract_slice %x[1, 0] [2, 6] [1, 1] : tensor<5x6xf32> to tensor<2x6xf32>
  return %r : tensor<2x6xf32>
}

// -----
// opt: --rules pointwise,fold,splat,batch --emit flow
// 0 of: flow.tensor.slice
// 1 of: tensor.extract_slice
func.func @left_out(%x: tensor<5x6xf32>) -> tensor<2x6xf32> {
  %r = tensor.extract_slice %x[1, 0] [2, 6] [1, 1] : tensor<5x6xf32> to tensor<2x6xf32>
  return %r : tensor<2x6xf32>
}

// -----
// opt: --rules slice --emit flow
// 0 of: flow.tensor.slice
// 3 of: tensor.extract_slice
func.func @not_contiguous(%x: tensor<5x6xf32>) -> (tensor<5xf32>, tensor<2x6xf32>, tensor<2x3xf32>) {
  %column = tensor.extract_slice %x[0, 0] [5, 1] [1, 1] : tensor<5x6xf32> to tensor<5xf32>
  %strided = tensor.extract_slice %x[0, 0] [2, 6] [2, 1] : tensor<5x6xf32> to tensor<2x6xf32>
  %box = stablehlo.slice %x [0:2, 0:3] : (tensor<5x6xf32>) -> tensor<2x3xf32>
  return %column, %strided, %box : tensor<5xf32>, tensor<2x6xf32>, tensor<2x3xf32>
}

// -----
// opt: --rules slice --emit flow
// 2 of: flow.tensor.slice
// 0 of: tensor.extract_slice
func.func @within_a_row(%x: tensor<5x6xf32>) -> (tensor<1x2xf32>, tensor<6xf32>) {
  %part = stablehlo.slice %x [1:2, 1:3] : (tensor<5x6xf32>) -> tensor<1x2xf32>
  %row = tensor.extract_slice %x[3, 0] [1, 6] [1, 1] : tensor<5x6xf32> to tensor<6xf32>
  return %part, %row : tensor<1x2xf32>, tensor<6xf32>
}

// -----
// opt: --rules slice --emit flow
// 1 of: flow.tensor.slice
// 0 of: tensor.extract_slice
// iree: no
func.func @at_run_time(%x: tensor<?x6xf32>, %start: index, %count: index) -> tensor<?x6xf32> {
  %r = tensor.extract_slice %x[%start, 0] [%count, 6] [1, 1] : tensor<?x6xf32> to tensor<?x6xf32>
  return %r : tensor<?x6xf32>
}

// -----
// opt: --rules slice --emit flow
// 1 of: flow.tensor.slice
func.func @clamped_start(%x: tensor<5x6xf32>, %start: tensor<i32>) -> tensor<4x6xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %r = stablehlo.dynamic_slice %x, %start, %zero, sizes = [4, 6]
      : (tensor<5x6xf32>, tensor<i32>, tensor<i32>) -> tensor<4x6xf32>
  return %r : tensor<4x6xf32>
}

// -----
// opt: --rules slice --emit flow
// 1 of: flow.tensor.slice
// 0 of: tensor.extract_slice
func.func @dynamic_rows(%x: tensor<?x?xf32>) -> tensor<2x?xf32> {
  %c1 = arith.constant 1 : index
  %width = tensor.dim %x, %c1 : tensor<?x?xf32>
  %r = tensor.extract_slice %x[1, 0] [2, %width] [1, 1] : tensor<?x?xf32> to tensor<2x?xf32>
  return %r : tensor<2x?xf32>
}

// -----
// opt: --rules pointwise,slice --emit flow
// 1 of: flow.tensor.slice
// 1 of: affine_map<(d0, d1) -> (d0 * 2 + 1, d1)>
// 0 of: tensor.extract_slice
func.func @read_by_a_generic(%x: tensor<5x6xf32>) -> tensor<2x6xf32> {
  %a = stablehlo.slice %x [1:3, 0:6] : (tensor<5x6xf32>) -> tensor<2x6xf32>
  %b = stablehlo.slice %x [1:5:2, 0:6] : (tensor<5x6xf32>) -> tensor<2x6xf32>
  %r = stablehlo.subtract %a, %b : tensor<2x6xf32>
  return %r : tensor<2x6xf32>
}
