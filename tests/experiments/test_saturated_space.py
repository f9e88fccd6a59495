"""Saturating once, and extracting, sampling, exporting and loading many times."""

import itertools
import json
import threading

import numpy as np
import pytest
import scipy.stats

import eqsat
from eqsat.egraph import saturation
from eqsat.ir import build
from eqsat_extract import timing
from eqsat_extract.gym import read_graph
from eqsat_extract.tree import Tree

X = np.random.default_rng(0).standard_normal((24, 40), np.float32)
MLIR = """
func.func @main(%x: tensor<24x40xf32>) -> tensor<24x40xf32> {
  %e = stablehlo.exponential %x : tensor<24x40xf32>
  %y = stablehlo.multiply %e, %x : tensor<24x40xf32>
  return %y : tensor<24x40xf32>
}
"""


def stages(x, gain=2.0):
    wave = np.sin(x * gain)
    smooth = wave[:, 1:] + wave[:, :-1]
    return {"smooth": smooth / np.sum(smooth * smooth, axis=1, keepdims=True), "first": x[0]}


def assert_right(function, *args, **kwargs):
    got, want = function(*args, **kwargs), stages(*args, **kwargs)
    assert got.keys() == want.keys()
    for key in want:
        np.testing.assert_allclose(got[key], want[key], atol=1e-5)


@pytest.fixture(scope="module")
def space():
    return eqsat.saturate(stages, X)


def test_samples_are_distinct_and_right_and_need_no_more_saturation(space, monkeypatch):
    monkeypatch.setattr(saturation, "saturate", None)
    samples = space.sample(8)
    assert len({sample.digest for sample in samples}) == 8
    assert [sample.digest for sample in space.sample(8)] == [sample.digest for sample in samples]
    assert samples[0].digest == space.extract().digest
    counts = [sample.report.kernels for sample in samples]
    assert min(counts) <= 2 and max(counts) >= 6
    for sample in samples:
        assert_right(sample, X + 1)
    assert len({sample.emit("llvm") for sample in samples}) > 4
    assert len(space.measure(samples, seconds=0)) == 8


def test_each_candidate_runs_its_own_program(space):
    fused, unfused = space.sample(2)
    for candidate in (fused, unfused):
        assert candidate.function._active.compiled.report.kernels == candidate.report.kernels
    assert fused.report.kernels < unfused.report.kernels


def test_a_small_graph_gives_what_it_has():
    assert len(eqsat.saturate(lambda x: -x, X).sample(50)) == 1


def test_other_arguments_are_optimized_afresh(space):
    assert_right(space.sample(2)[1], X[:5].astype(np.float64), gain=3.0)


def test_an_opaque_call_runs_what_this_call_asks_for():
    def ordered(x, axis):
        return np.sort(x * 2, axis=axis)

    candidate = eqsat.saturate(ordered, X, 0).extract()
    for axis in (0, 1):
        np.testing.assert_array_equal(candidate(X, axis), ordered(X, axis))


def test_kernel_rows_add_up_to_the_report(space):
    candidate = space.extract("flops")
    rows = candidate.kernel_rows()
    assert len(rows) == candidate.report.kernels
    assert sum(row["predicted"] for row in rows) == sum(row["flops"] for row in rows) == candidate.report.cost
    assert candidate.predict("traffic") == sum(row["bytes"] for row in rows)
    assert all(isinstance(row["seconds"], float) for row in json.loads(json.dumps(rows)))


def test_timing_leaves_written_examples_as_they_were():
    def step(x):
        x[1:] += x[:-1]

    example = X.copy()[:, ::2]
    candidate = eqsat.saturate(step, example).extract()
    candidate.measure(0.001)
    np.testing.assert_array_equal(example, X[:, ::2])
    candidate(example)
    np.testing.assert_array_equal(example[1:], (X[1:] + X[:-1])[:, ::2])


def test_an_outside_extractors_choices_run(space, tmp_path):
    space.export(tmp_path / "graph.json", cost="flops")
    graph = read_graph(tmp_path / "graph.json")
    selection = Tree().extract(graph.problem, 1).selection
    choices = graph.choices(selection)
    candidate = space.load(choices, cost="flops")
    assert candidate.report.cost == pytest.approx(graph.problem.cost(selection))
    assert_right(candidate, X)
    choices.popitem()
    with pytest.raises(eqsat.ProgramError, match="no node was chosen"):
        space.load(choices, cost="flops")


def test_mlir_needs_no_examples():
    samples = eqsat.saturate(MLIR).sample(5)
    assert [sample.report.kernels for sample in samples] == [1, 2]
    for sample in samples:
        sample.measure(0)
        np.testing.assert_allclose(sample(X), np.exp(X) * X, rtol=1e-6)
        assert "math.exp" in sample.emit("linalg") or "linalg.exp" in sample.emit("linalg")


def test_jax_with_a_loop():
    import jax

    function = jax.jit(lambda x: jax.lax.fori_loop(0, 100, lambda _, y: jax.numpy.tanh(y * 2) + x, x) * 3 + 1)
    candidate = eqsat.saturate(function, X).extract("measured", "greedy")
    np.testing.assert_allclose(candidate(X), function(X), atol=1e-3)
    assert candidate.kernel_rows()


def test_what_cannot_be_traced_is_refused():
    with pytest.raises(eqsat.UnsupportedError):
        eqsat.saturate(lambda x: x if x[0, 0] > 0 else -x, X)


def test_rank_correlation_is_scipys():
    first, second = np.random.default_rng(1).integers(0, 6, (2, 30)).tolist()
    assert eqsat.rank_correlation(first, second) == pytest.approx(scipy.stats.spearmanr(first, second).statistic)
    assert np.isnan(eqsat.rank_correlation([1, 1], [1, 2]))


@pytest.mark.parametrize("strides", [(1, 3), (-8, 2), (0, 1)])
def test_timed_arguments_have_the_parameters_layout(strides):
    array = timing.argument_for(build.param(0, X.dtype, (3, 4), strides))
    assert array.strides == tuple(4 * stride for stride in strides)
    assert np.all((array >= 0.25) & (array <= 1))


def test_timings_never_overlap(monkeypatch, tmp_path):
    monkeypatch.setattr(timing, "LOCK_FILE", str(tmp_path / "lock"))
    callers = []

    def work():
        with timing.machine_lock(exclusive=False):
            timing.time_calls([lambda: callers.append(threading.current_thread())], (), 0.03, 3)

    threads = [threading.Thread(target=work) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sum(a is not b for a, b in itertools.pairwise(callers)) == 2
