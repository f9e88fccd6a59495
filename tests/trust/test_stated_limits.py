"""Input past a limit is refused, and huge or wide input below one works. A process of its own caps what could crash."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

import eqsat

X = np.arange(4, dtype=np.float32)
HUGE = (10**6, 10**6)
CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from eqsat.cli import main
print([main([sys.argv[1], file]) for file in sys.argv[2:]])
"""


def with_attribute(value):
    return f"func.func @main() attributes {{a = {value}}} {{ return }}"


def taking(type_):
    return f"func.func @main(%x: {type_}) {{ return }}"


PAST_A_LIMIT = {
    "square": (with_attribute("[" * 100_000 + "]" * 100_000), "brackets nest"),
    "angle": (taking("tuple<" * 100_000 + "f32" + ">" * 100_000), "brackets nest"),
    "regions": ("module {" * 70 + "}" * 70, "regions nest"),
    "rank": (taking(f"tensor<{'1x' * 65}f32>"), "rank 65"),
    "vast rank": (taking(f"tensor<{'1x' * 100_000}f32>"), "a rank"),
    "negations": (with_attribute(f"affine_map<(i) -> ({'-' * 200_000}i)>"), "an affine map"),
    "aliases": (
        "#a0 = [1]\n" + "".join(f"#a{k + 1} = [#a{k}, #a{k}]\n" for k in range(60)) + with_attribute("#a60"),
        "expands",
    ),
}


@pytest.mark.parametrize("command", ["opt", "explain"])
def test_commands_refuse_mlir_past_a_limit(command, tmp_path):
    for name, (text, _) in PAST_A_LIMIT.items():
        (tmp_path / f"{name}.mlir").write_text(text)
    words = [sys.executable, "-c", CAPPED, command, *(f"{name}.mlir" for name in PAST_A_LIMIT)]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.strip() == str([1] * len(PAST_A_LIMIT))
    for line, (name, (_, cause)) in zip(done.stderr.splitlines(), PAST_A_LIMIT.items(), strict=True):
        assert line.startswith(f"{name}.mlir:") and cause in line and "past the limit" in line


def endless(x):
    while True:
        x = x + 1


@pytest.mark.parametrize("function", [endless, lambda x: x.reshape((4,) + (1,) * 64)])
def test_a_trace_past_a_limit(function):
    with pytest.raises(eqsat.LimitError, match="past the limit"):
        eqsat.optimize(function, X, strict=True, limits={"ops": 1000})


@pytest.mark.parametrize(
    "function, expected",
    [
        (lambda x: x + (np.full(HUGE, 2.0) * 3)[5, :4], [6, 7, 8, 9]),
        (lambda x: x + np.arange(10**12)[-4:] % 10, [6, 8, 10, 12]),
    ],
)
def test_a_trillion_elements_are_never_made(function, expected):
    assert eqsat.optimize(function, strict=True)(X).tolist() == expected


@pytest.mark.parametrize("shape", [(2**25, 2**25), (2**32, 2**32)])
def test_a_result_that_cannot_be_allocated(shape):
    with pytest.raises(MemoryError):
        eqsat.optimize(lambda x: np.ones(shape) * x[1], strict=True)(X)


@pytest.mark.parametrize("rank", [32, 64])
def test_high_ranks(rank):
    x = np.arange(64.0).reshape((2, 1, 1, 1) * 6 + (1,) * (rank - 24))

    def function(x):
        return (x.T * 2).sum(axis=tuple(range(1, rank, 8)))

    np.testing.assert_array_equal(eqsat.optimize(function, strict=True)(x), function(x), strict=True)


def test_the_search_does_not_derive_a_wide_concat_once_for_each_operand(monkeypatch):
    from eqsat_extract.derivation import _Derivation

    def function(*xs):
        return np.concatenate([x + x for x in xs])

    solve, visits, xs = _Derivation.solve, [], [X + k for k in range(300)]
    monkeypatch.setattr(_Derivation, "solve", lambda self, eclass: visits.append(eclass) or solve(self, eclass))
    np.testing.assert_array_equal(eqsat.optimize(function, strict=True)(*xs), function(*xs))
    assert 0 < len(visits) < 50 * len(xs)


def test_a_chain_far_deeper_than_the_stack():
    def chain(x):
        for _ in range(2000):
            x = x * x - x
        return x

    x = X / 5
    fast = eqsat.optimize(chain, x, strict=True)
    emitted = {}
    exec(fast.emit("numpy"), emitted)
    for function in (fast, emitted["main"]):
        np.testing.assert_array_equal(function(x), chain(x))
    assert fast.emit("linalg").count("arith.subf") == 2000
    assert "kernel" in str(fast.explain())
    assert len(pickle.loads(pickle.dumps(fast.current().source)).nodes) > 4000
