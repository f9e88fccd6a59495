"""An MLIR function reads Fortran-ordered and strided arguments where they lie."""

import numpy as np

import eqsat

NEGATE = """func.func @main(%x: tensor<3x4xf32>) -> tensor<3x4xf32> {
  %y = stablehlo.negate %x : tensor<3x4xf32>
  return %y : tensor<3x4xf32>
}"""


def test_each_layout_is_compiled_for_and_gives_a_row_major_result():
    fast, x = eqsat.optimize(NEGATE), np.arange(24, dtype=np.float32).reshape(3, 8)
    for argument, strides in ((x[:, :4].copy(), None), (x[::-1, ::2], (-8, 2)), (x[:, :4].copy("F"), (1, 3))):
        result = fast(argument)
        np.testing.assert_array_equal(result, -argument)
        assert result.flags.c_contiguous and fast.current().source.params[0].attr.strides == strides
