// opt: --rules pointwise,splat
// 1 of: arith.constant 2.5 : f32
// 0 of: dense<
func.func @operand(%a: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %c = stablehlo.constant dense<2.5> : tensor<2x3xf32>
  %r = stablehlo.multiply %a, %c : tensor<2x3xf32>
  return %r : tensor<2x3xf32>
}

// -----
// opt: --rules pointwise,fold,slice,batch
// 1 of: dense<2.5> : tensor<2x3xf32>
func.func @left_out(%a: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %c = stablehlo.constant dense<2.5> : tensor<2x3xf32>
  %r = stablehlo.multiply %a, %c : tensor<2x3xf32>
  return %r : tensor<2x3xf32>
}

// -----
// Each splat alone would bound the loop.
// opt: --rules splat
// 1 of: tensor.empty() : tensor<7xi8>
// 0 of: dense<
func.func @dot_of_two_splats() -> tensor<f32> {
  %a = arith.constant dense<2.0> : tensor<7xf32>
  %b = arith.constant dense<3.0> : tensor<7xf32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %r = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>, affine_map<(i) -> ()>],
                       iterator_types = ["reduction"]}
      ins(%a, %b : tensor<7xf32>, tensor<7xf32>) outs(%zero : tensor<f32>) {
  ^bb0(%x: f32, %y: f32, %sum: f32):
    %p = arith.mulf %x, %y : f32
    %s = arith.addf %sum, %p : f32
    linalg.yield %s : f32
  } -> tensor<f32>
  return %r : tensor<f32>
}

// -----
// opt: --rules pointwise,splat
// 1 of: complex.constant [1.0 : f32, -2.0 : f32]
// 0 of: dense<
func.func @complex(%a: tensor<3xcomplex<f32>>) -> tensor<3xcomplex<f32>> {
  %c = stablehlo.constant dense<(1.0, -2.0)> : tensor<3xcomplex<f32>>
  %r = stablehlo.add %a, %c : tensor<3xcomplex<f32>>
  return %r : tensor<3xcomplex<f32>>
}

// -----
// opt: --rules splat
// 0 of: dense<
// 0 of: tensor<4xi64>
// iree: no
func.func @index(%a: tensor<4xindex>) -> tensor<4xindex> {
  %c = arith.constant dense<3> : tensor<4xindex>
  %r = linalg.map { arith.muli } ins(%a, %c : tensor<4xindex>, tensor<4xindex>) outs(%a : tensor<4xindex>)
  return %r : tensor<4xindex>
}

// -----
// opt: --rules splat
// 0 of: dense<
func.func @several_results(%a: tensor<4xi32>) -> (tensor<4xi32>, tensor<4xi32>) {
  %c = arith.constant dense<5> : tensor<4xi32>
  %r:2 = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>, affine_map<(i) -> (i)>,
                                          affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      ins(%a, %c : tensor<4xi32>, tensor<4xi32>) outs(%a, %a : tensor<4xi32>, tensor<4xi32>) {
  ^bb0(%x: i32, %y: i32, %first: i32, %second: i32):
    %s = arith.addi %x, %y : i32
    %d = arith.subi %x, %y : i32
    linalg.yield %s, %d : i32, i32
  } -> (tensor<4xi32>, tensor<4xi32>)
  return %r#0, %r#1 : tensor<4xi32>, tensor<4xi32>
}

// -----
// The body is no sum or maximum, so the order of the elements matters.
// opt: --rules splat
// 0 of: dense<
// 1 of: attrs = {note}
func.func @ordered_reduction(%a: tensor<4xi32>, %start: tensor<i32>) -> tensor<i32> {
  %c = arith.constant dense<5> : tensor<4xi32>
  %r = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>, affine_map<(i) -> ()>],
                       iterator_types = ["reduction"], note}
      ins(%a, %c : tensor<4xi32>, tensor<4xi32>) outs(%start : tensor<i32>) {
  ^bb0(%x: i32, %base: i32, %number: i32):
    %shifted = arith.muli %number, %base : i32
    %next = arith.addi %shifted, %x : i32
    linalg.yield %next : i32
  } -> tensor<i32>
  return %r : tensor<i32>
}
