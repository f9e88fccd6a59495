"""Programs that once failed, as the shrinker left them."""

from fuzz.comparison import check


def test_a_write_through_a_view_of_a_rank_0_array():
    check("""
    a0 = array('int8', (), 'small', 'C', 97)
    v2 = a0.reshape((1, 1))
    v3 = v2[:, 0]
    v3 += 1
    return
    """)
