"""Interrupts, an unusable temporary directory, and emitted code that stands alone."""

import os
import signal
import sys
import tempfile
import threading
import types

import numpy as np
import pytest

import eqsat

N = 1 << 20
ROW = np.linspace(0, 1, N, dtype=np.float32)
ENDLESS = {
    "sum": lambda x: np.tanh(x[:, None] * x).sum(),
    "row maxima": lambda x: np.tanh(x[:, None] * x).max(axis=1),
    "argmax": lambda x: np.tanh(x[:, None] * x).argmax(),
}


@pytest.mark.parametrize("name", ENDLESS)
def test_ctrl_c_stops_a_kernel_that_would_take_minutes(name):
    fast = eqsat.optimize(ENDLESS[name], ROW, strict=True)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
            fast(ROW)
    finally:
        signal.signal(signal.SIGINT, before)
    np.testing.assert_allclose(fast(ROW[:: N // 4]), ENDLESS[name](ROW[:: N // 4]), rtol=1e-5)


@pytest.mark.skipif(not hasattr(os, "memfd_create"), reason="other systems need the temporary directory")
def test_compiling_needs_no_temporary_directory(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    fast = eqsat.optimize(lambda x: x * 1.25 + 77, strict=True)
    assert fast(np.full(3, 4.0)).tolist() == [82] * 3 and "saturate" in fast.report.seconds


def test_rows_reach_egglog_through_an_oddly_named_directory(monkeypatch, tmp_path):
    (odd := tmp_path / 'é "a\\b" (c);\n').mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(odd))
    monkeypatch.delattr(os, "memfd_create", raising=False)
    fast = eqsat.optimize(lambda x: x * 1.25 + 78, strict=True)
    assert fast(np.full(3, 4.0)).tolist() == [83] * 3 and "saturate" in fast.report.seconds


def test_emitted_checks_and_numpy_calls_are_plain_python():
    def function(x, at):
        return np.sort(x, kind="stable")[at] + np.histogram(x, 3, (0.0, 3.0))[0][:2]

    x, at, emitted = np.array([2.0, 0.0, 1.0]), np.array([2, -3]), {}
    source = eqsat.optimize(function, x, at, strict=True).emit("numpy")
    assert "pickle" not in source and "eqsat" not in source
    exec(source, emitted)
    assert emitted["main"](x, at).tolist() == [3, 1]
    with pytest.raises(IndexError, match="index 7 is out of bounds"):
        emitted["main"](x, np.array([0, 7]))


def test_an_empty_result_with_a_dynamic_extent_is_emitted():
    text = """func.func @main(%x: tensor<?x0xf32>) -> tensor<?x0xf32> {
      %one = arith.constant 1.0 : f32
      %y = linalg.fill ins(%one : f32) outs(%x : tensor<?x0xf32>) -> tensor<?x0xf32>
      return %y : tensor<?x0xf32>
    }"""
    emitted = eqsat.optimize(text).emit("stablehlo")
    assert "-> tensor<?x0xf32>" in emitted and eqsat.optimize(emitted)(np.zeros((3, 0), np.float32)).shape == (3, 0)


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.bool_])
@pytest.mark.parametrize("shape, axis", [((1001,), 0), ((3, 517), 1), ((259, 2, 3), 0), ((37, 29), None)])
def test_a_search_in_blocks_finds_the_first_extreme(dtype, shape, axis, monkeypatch):
    from eqsat_codegen.schedule.plans import _Planner, plan_generic

    def function(x):
        return x.argmax(axis), x.argmin(axis) + 1

    def as_if_slow(self, piece, number, tiling):
        is_whole = any(getattr(step, "operand", None) == 0 for step in piece.body)
        splits.append(split(self, piece, number, types.SimpleNamespace(slots=is_whole * self.machine.vector_rate / 2)))
        return splits[-1]

    split, splits, rng = _Planner._split_search, [], np.random.default_rng(0)
    monkeypatch.setattr(_Planner, "_split_search", as_if_slow)
    plan_generic.cache_clear()
    x = np.asarray(rng.integers(-99, 99, shape) if dtype != np.bool_ else rng.random(shape) > 0.99, dtype, order="F")
    fast = eqsat.optimize(function, x, strict=True)
    plan_generic.cache_clear()
    assert any(splits)
    np.testing.assert_array_equal(fast(x), function(x))
    x.flat[-1] = x.flat[x.size // 2] = np.nan if dtype == np.float32 else 127
    np.testing.assert_array_equal(fast(x), function(x))


def test_a_missing_extra_is_an_error_and_no_fallback(monkeypatch):
    monkeypatch.setitem(sys.modules, "highspy", None)
    with pytest.raises(eqsat.UnsupportedError, match=r"pip install .*\[ilp\]"):
        eqsat.optimize(lambda x: x * 1.25 + 79, np.ones(3), extractor="ilp")
