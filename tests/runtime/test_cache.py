import dataclasses
import functools
import json
import math
import os
import subprocess
import sys
import time
import types

import numpy as np
import pytest

import eqsat
from eqsat.compiled import compile_program
from eqsat.fingerprint import fingerprint
from eqsat.ir import build
from eqsat.ir.nodes import Callee, Origin, Program
from eqsat.ir.types import F64
from eqsat.limits import Limits
from eqsat.options import Options
from eqsat_codegen import store

X = np.arange(4.0)


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.setenv("EQSAT_CACHE_DIR", str(tmp_path / "a cäche"))
    return tmp_path / "a cäche"


def program(scale=2.0, table=X, function=np.negative, line=1, op="mul"):
    x = build.param(0, F64, (4,))
    scaled = build.pointwise(op, build.pointwise("add", x, build.constant(table)), build.splat(scale, F64))
    called = build.call(Callee("callee", lambda v: [function(v)]), [scaled], [x.type])
    called.origin = Origin("model.py", line)
    return Program((x,), build.results(called))


def ran(source, **options):
    compiled = compile_program(source, Options(**options))
    return compiled, compiled.run(X)[0]


def test_a_hit_has_the_live_callees_and_origins():
    first, _ = ran(program())
    second, answer = ran(program(function=np.square, line=7))
    assert second.is_from_disk and not first.is_from_disk
    np.testing.assert_array_equal(answer, (4 * X) ** 2)
    assert {node.origin.line for node in second.chosen.nodes if node.origin} == {7}
    assert second.llvm() == first.llvm() and "saturate" not in second.report.seconds
    assert dataclasses.replace(second.report, seconds={}) == dataclasses.replace(first.report, seconds={})


@pytest.mark.parametrize(
    ("changes", "options", "environment"),
    [
        ({"scale": -0.0}, {}, {}),
        ({"table": X[::-1]}, {}, {}),
        ({"op": "sub"}, {}, {}),
        ({}, {"rules": ()}, {}),
        ({}, {"fast_math": True}, {}),
        ({}, {"extractor": "greedy"}, {}),
        ({}, {"limits": Limits(iterations=1)}, {}),
        ({}, {}, {"EQSAT_NUM_THREADS": "37"}),
        ({}, {}, {"EQSAT_PROFILE": "profile.json"}),
    ],
)
def test_each_change_misses(changes, options, environment, monkeypatch, tmp_path):
    ran(program(scale=0.0))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "profile.json").write_text(json.dumps({"version": 1, "vector_rate": 1e9}))
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert not ran(program(**{"scale": 0.0, **changes}), **options)[0].is_from_disk


def test_a_cost_callable_counts_by_what_it_captures():
    weights = {"flops": 1.0}

    def hits():
        return ran(program(), cost=lambda node: weights["flops"] * node.flops)[0].is_from_disk

    assert (hits(), hits()) == (False, True)
    weights["flops"] = 2.0
    assert not hits()


def test_a_cost_callable_that_records_runs_every_time():
    for _ in range(2):
        seen = []
        ran(program(), cost=lambda node, seen=seen: seen.append(node.op) or 1.0)
        assert seen


def test_a_users_rule_counts_by_its_code():
    def rule(text):
        return eqsat.rule(eval(f"lambda x: {text}"))

    first = rule("(-(-x), x)")
    rules = [first, first, rule("(-(-x), x)"), rule("(abs(abs(x)), abs(x))")]
    assert [ran(program(), rules=("default", r))[0].is_from_disk for r in rules] == [False, True, True, False]


SCRIPTS = [
    "W = {0}\ndef cost(n): return W",
    "def helper(): return {0}\ndef cost(n): return [helper() for _ in n]",
    "def cost(n, w={0}): return w",
    "W = np.full(9999, 1.0); W[5000] = {0}\ndef cost(n): return np.sum(W) + math.log(2)",
    "settings.weight = {0}\ndef read(module): return module.weight\ndef cost(n): return read(settings)",
    "class Base:\n  W = {0}\nclass Cost(Base):\n  def __call__(self, n): return self.W\ncost = Cost()",
    "@dataclasses.dataclass\nclass Cost:\n  w: int\n  def price(self, n): return self.w\ncost = Cost({0}).price",
    "class Cost:\n  __slots__ = ['w']\n  def __call__(self, n): return self.w\ncost = Cost(); cost.w = {0}",
    "cost = functools.partial(max, {0})",
    "@functools.cache\ndef cost(n): return {0}",
    "def cost(n): return cost.w\ncost.w = {0}",
]


def defined(script):
    settings = types.ModuleType("settings")
    settings.__file__ = "settings.py"
    scope = {module.__name__: module for module in (math, os, time, dataclasses, functools, settings)}
    exec(script, scope := scope | {"np": np, "__name__": "__main__"})
    return scope["cost"]


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_fingerprint_follows_all_that_code_reads(script):
    one, same, other = (fingerprint(defined(script.format(number))) for number in (1, 1, 2))
    assert one is not None and one == same != other


@pytest.mark.parametrize(
    "body",
    [
        "return time.time()",
        "return os.environ['W']",
        "return open('w').read()",
        "return np.random.rand()",
        "return np.load('w.npy')",
        "import mine; return mine.w",
        "return getattr(settings, n.op)",
    ],
)
def test_code_that_may_read_the_world_has_no_fingerprint(body):
    assert fingerprint(defined(f"def cost(n): {body}")) is None


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-9], lambda data: data[:99] + b"?!" + data[101:]]
)
def test_a_damaged_entry_is_rebuilt(damage, directory):
    ran(program())
    for path in directory.iterdir():
        path.write_bytes(damage(path.read_bytes()))
    compiled, answer = ran(program())
    assert not compiled.is_from_disk and (answer == -4 * X).all() and ran(program())[0].is_from_disk


def test_entries_are_private_and_others_are_not_trusted(directory):
    store.write("key", b"code")
    (path,) = directory.iterdir()
    assert store.read("key") == b"code" and not (path.stat().st_mode | directory.stat().st_mode) & 0o077
    path.chmod(0o666)
    assert store.read("key") is None


def test_a_directory_that_cannot_be_written_breaks_nothing(directory):
    directory.write_text("a file is in the way")
    assert (ran(program())[1] == -4 * X).all()


def test_a_full_disk_breaks_nothing_and_leaves_nothing(directory, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "replace", full)
    assert (ran(program())[1] == -4 * X).all() and not list(directory.iterdir())


def test_the_least_recently_used_entries_go_and_other_files_stay(directory, monkeypatch):
    monkeypatch.setattr(store, "MAX_BYTES", 5000)
    directory.mkdir()
    (directory / "notes.txt").write_bytes(bytes(9000))
    for k in range(9):
        store.write(f"key {k}", bytes(1000))
        os.utime(store._path(f"key {k}"), (k, k))
        store.read("key 0")
    assert [k for k in range(9) if store.read(f"key {k}")] == [0, 6, 7, 8] and (directory / "notes.txt").exists()


def test_a_later_process_imports_neither_egglog_nor_the_pipeline():
    script = """
import sys, numpy as np, eqsat
fast = eqsat.optimize(lambda x: np.sort(x * 2) + 1, strict=True)
print(fast(np.arange(3.0)), fast.report.kernels, "egglog" in sys.modules, "eqsat.pipeline" in sys.modules)
"""

    def start():
        return subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True)

    assert all(process.communicate()[0].startswith("[1. 3. 5.] 2") for process in [start(), start()])
    assert start().communicate()[0] == "[1. 3. 5.] 2 False False\n"
