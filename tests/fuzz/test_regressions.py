"""Programs that once failed, as the shrinker left them."""

import pytest

from fuzz.cases import MLIR_FORMS
from fuzz.comparison import check


def test_a_write_through_a_view_of_a_rank_0_array():
    check("""
    a0 = array('int8', (), 'small', 'C', 97)
    v2 = a0.reshape((1, 1))
    v3 = v2[:, 0]
    v3 += 1
    return
    """)


def test_a_copy_of_a_broadcast_argument_is_not_packed_without_end():
    check("""
    a0 = array('float32', (64, 131), 'small', 'repeated', 7)
    a1 = array('float32', (131,), 'small', 'C', 47)
    v2 = a0 / a1
    v4 = v2[::-1, 78:1:-1]
    return v4
    """)


def test_windows_over_an_array_that_is_empty_on_another_axis():
    check("""
    a0 = array('float32', (0, 17, 4), 'small', 'C', 86)
    v1 = windows(a0, 2, axis=2).sum(0)
    return v1
    """)


@pytest.mark.parametrize("form", MLIR_FORMS)
@pytest.mark.parametrize("base", [(), (0,), (3,)])
@pytest.mark.parametrize("run", [(), (4,)])
def test_a_scatter_whose_runs_are_longer_than_its_base(form, base, run):
    program = f"""
    a0 = array('float32', {base})
    a1 = array('int64', (2,))
    a2 = array('float32', {(2, *run)})
    v3 = ir(build.scatter, a0, a1, a2)
    return v3
    """
    check(program, form=form)


def test_a_negative_power_of_no_integers_raises_nothing():
    check("""
    a0 = array('int32', (0, 1), 'small', 'C', 43)
    v1 = a0 ** -1
    return v1
    """)


@pytest.mark.parametrize("form", MLIR_FORMS)
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "uint32"])
def test_hyperbolic_functions_keep_their_accuracy_in_mlir(form, dtype):
    program = f"""
    a0 = array('{dtype}', (16, 16), 'special', 'C', 9)
    v1 = np.sinh(a0)  # function
    v2 = np.cosh(a0)  # function
    return v1, v2
    """
    check(program, rules=[], form=form)


def test_the_numpy_form_multiplies_a_broadcast_before_it_sums():
    program = """
    a0 = array('float64', (6, 17, 6, 6), 'special', 'C', 17)
    v1 = np.broadcast_to(np.expand_dims(a0, 3), (6, 17, 6, 6, 6))[2:-2:2, :, 2:, :, 1:]
    a2 = array('float64', (1, 17, 4, 17, 6), 'small', 'C', 21)
    v3 = a2 @ v1  # sum
    return v3
    """
    check(program, form="numpy")


@pytest.mark.parametrize("rules", [["default"], []])
@pytest.mark.parametrize("part", ["a0[2::3, 1:-1][:, -5]", "a0.real", "a0.imag.T[3]", "a0[::-1, 2]"])
def test_the_numpy_form_returns_no_view_of_an_argument_that_it_overwrites(part, rules):
    program = f"""
    a0 = array('complex64', (17, 17), 'small', 'C', 42)
    v1 = a0.transpose([1, 0])
    v1[...] = a0
    v2 = {part}.copy()
    return v2
    """
    check(program, form="numpy", rules=rules)


def test_the_numpy_form_copies_a_part_before_it_is_overwritten():
    program = """
    a0 = array('complex64', (4, 5), 'small', 'C', 42)
    v1 = a0.real.copy()
    v2 = a0[1:, 2].imag.copy()
    a0[...] = 0
    return v1, v2
    """
    check(program, form="numpy")


def test_equal_nests_with_different_buffers_do_not_share_code():
    program = """
    a0 = array('int32', (129, 17, 3), 'small', 'rotated', 62)
    a1 = array('int32', (3, 1), 'small', 'C', 81)
    v2 = a0 @ a1  # sum
    v3 = (v2 / np.flip(v2, 2)).copy()
    return v3
    """
    check(program, rules=[], caches=(8192, 32768, 524288), vector_bytes=32)


@pytest.mark.parametrize("form", ["numpy", *MLIR_FORMS])
@pytest.mark.parametrize("rules", [["default"], ["pointwise"], ["pointwise", "fuse"]])
def test_an_op_on_no_elements_keeps_its_format(form, rules):
    bits = "build.splat(7, np.dtype('int32')), build.splat(2, np.dtype('int32'))"
    program = f"""
    a0 = array('float32', (3, 0), 'small', 'C', 68)
    v1 = ir(lambda x: op('reduce_precision', x, {bits}), a0)
    v2 = ir(lambda x: op('reduce_precision', op('neg', x), {bits}), a0).sum(1)
    return v1, v2
    """
    check(program, rules=rules, form=form)


@pytest.mark.parametrize("constant", ["np.zeros_like(a0)", "np.imag(a0)", "np.arange(4.0)"])
@pytest.mark.parametrize("write", ["np.add.at(v3, a1 % 1, a0)", "np.putmask(v3, v3 >= 0, a0[:1])", "v3[...] = a0[2]"])
def test_a_write_to_an_array_made_from_an_element_of_a_constant(constant, write):
    check(f"""
    a0 = array('float64', (4,), 'small', 'C', 27)
    a1 = array('int64', (4,), 'small', 'C', 63)
    v3 = {constant}[1][None]
    {write}
    return v3
    """)
