"""Cost models and extractors on real saturated graphs."""

import itertools
import math

import numpy as np
import pytest

import eqsat
from eqsat.interpreter import interpret
from eqsat.options import Options
from eqsat.pipeline import saturate
from eqsat_extract import measured
from eqsat_extract.extractors import EXTRACTORS
from eqsat_extract.problem import Extraction
from eqsat_rules.authoring.random_programs import random_program

MODELS = ("size", "flops", "traffic", "roofline")
RNG = np.random.default_rng(0)
V, M = RNG.standard_normal(48, np.float32), RNG.standard_normal((40, 48), np.float32)


def scaled(v, m):
    return np.exp(v)[None, :] * m


def mixed(v, m):
    out = np.tanh(m * v)
    out[1:-1] = out[2:] + out[:-2]
    return np.cumsum(out, axis=1) - np.max(out, axis=0), np.sort(v)[::-1] @ out.T


@pytest.fixture(scope="module")
def space():
    return eqsat.saturate(scaled, V, M)


@pytest.mark.parametrize("cost", [*MODELS, "measured"])
def test_every_extractor_gives_a_right_native_program(cost):
    space = eqsat.saturate(mixed, V, M, limits={"seconds": 5})
    for extractor in EXTRACTORS:
        for got, want in zip(space.extract(cost, extractor)(V, M), mixed(V, M), strict=True):
            np.testing.assert_allclose(got, want, atol=1e-4)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("seed", range(12))
def test_on_random_programs_all_are_right_and_ilp_is_never_worse(seed):
    program = random_program(seed)
    saturated = saturate(program, Options(limits=eqsat.Limits(seconds=2)))
    args = [np.random.default_rng(seed).integers(0, 4, p.shape).astype(p.dtype) for p in program.params]
    choices = {pair: saturated.extract(*pair) for pair in itertools.product(MODELS, EXTRACTORS)}
    for choice in choices.values():
        for got, want in zip(interpret(choice.program, *args), interpret(program, *args), strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-2)
    for model in MODELS:
        assert choices[model, "ilp"].report.cost <= choices[model, "search"].report.cost * (1 + 1e-9)


@pytest.mark.parametrize("extractor", EXTRACTORS)
def test_the_model_steers(space, extractor):
    def exponentials(candidate):
        return [node.shape for kernel in candidate.kernels for node in kernel.nodes if node.op == "exp"]

    few_flops, few_bytes = (space.extract(cost, extractor) for cost in (lambda n: n.flops, lambda n: n.bytes))
    assert (few_flops.report.kernels, [math.prod(shape) for shape in exponentials(few_flops)]) == (2, [48])
    assert (few_bytes.report.kernels, exponentials(few_bytes)) == (1, [(40, 48)])


def test_a_kernel_model_steers(space):
    assert space.extract(eqsat.CostModel(kernel=lambda kernel: 1)).report.kernels == 1
    assert space.extract(eqsat.CostModel(kernel=lambda kernel: kernel.flops)).report.kernels == 2


@pytest.mark.parametrize("bad", [-1, math.nan, None, "3"])
def test_a_bad_cost_names_its_node(bad):
    with pytest.raises(eqsat.ProgramError, match=r"cost of exp float32\[.*48\]"):
        eqsat.optimize(scaled, V, M, cost=lambda node: bad if node.op == "exp" else 1)


@pytest.mark.parametrize("extractor", EXTRACTORS)
def test_infinity_forbids(space, extractor):
    chosen = space.extract(lambda n: math.inf if n.op == "exp" and n.shape == M.shape else n.bytes, extractor)
    assert chosen.report.kernels == 2
    with pytest.raises(eqsat.ProgramError, match=r"float32\[40, 48\].*cannot be computed"):
        space.extract(lambda n: math.inf if n.op == "exp" else 1, extractor)
    with pytest.raises(eqsat.ProgramError, match="no kernel of finite cost"):
        space.extract(eqsat.CostModel(kernel=lambda kernel: math.inf), extractor)


def test_a_users_extractor_is_validated(space):
    class Lazy:
        def extract(self, problem, seconds):
            return Extraction({})

    with pytest.raises(eqsat.ProgramError, match="no node was chosen"):
        space.extract(extractor=Lazy())


def test_measured_times_a_kernel_once_and_remembers_it_on_disk(monkeypatch, tmp_path):
    monkeypatch.setenv("EQSAT_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(measured, "_remembered", {})
    timed, real = [], measured._time
    monkeypatch.setattr(measured, "_time", lambda *args: timed.append(args) or real(*args))
    first = eqsat.saturate(scaled, V, M).extract("measured")
    count = len(timed)
    measured._remembered.clear()
    assert eqsat.saturate(scaled, V, M).extract("measured").report.cost == first.report.cost
    assert len(timed) == count > 0


def test_measured_follows_its_timings(monkeypatch, tmp_path):
    for seconds, kernels in ((lambda program: 1.0, 1), (lambda program: len(program.results[0].attr) ** 4.0, 2)):
        monkeypatch.setenv("EQSAT_CACHE_DIR", str(tmp_path / str(kernels)))
        monkeypatch.setattr(measured, "_remembered", {})
        monkeypatch.setattr(measured, "_time", lambda program, _, seconds=seconds: seconds(program))
        assert eqsat.saturate(scaled, V, M).extract("measured").report.kernels == kernels
