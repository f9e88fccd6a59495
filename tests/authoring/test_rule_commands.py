"""`eqsat rules`, `verify` and `explain`, and `--rules FILE.py`."""

import os
import subprocess
import sys

import pytest

from eqsat.cli import main
from eqsat_rules import SETS

RULES = '''import eqsat
import numpy as np


@eqsat.rule
def doubled_back(x):
    """Négation"""
    return -(-x), x
'''
UNSOUND = "\n\n@eqsat.rule\ndef root_of_square(x):\n    return np.sqrt(x * x), x\n"
MLIR = """func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = stablehlo.negate %x : tensor<4xf32>
  %1 = stablehlo.negate %0 : tensor<4xf32>
  %2 = stablehlo.exponential %1 : tensor<4xf32>
  return %2 : tensor<4xf32>
}"""


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(RULES, "utf-8")
    (tmp_path / "in.mlir").write_text(MLIR)
    return lambda *words: (main(words), *capsys.readouterr())


def test_rules_lists_every_rule_with_its_identity(command):
    status, out, _ = command("rules")
    assert status == 0
    assert all(rule.identity and f"  {rule.name} " in out and rule.identity in out for rule in SETS["default"])
    assert command("rules", "mine.py")[1] == "mine.py\n  doubled_back  -(-x) -> x\n"


def test_verify_fails_with_the_counterexample(command, tmp_path):
    assert command("verify", "mine.py")[0] == 0
    (tmp_path / "bad.py").write_text(RULES + UNSOUND, "utf-8")
    status, out, _ = command("verify", "bad.py")
    assert status == 1
    assert "root_of_square is unsound" in out
    assert "pattern = np.sqrt(x * x)" in out
    assert out.endswith("1 of 2 passed\n")


def test_a_file_with_a_byte_order_mark_and_crlf(command, tmp_path):
    (tmp_path / "SAVED.PY").write_bytes(RULES.replace("\n", "\r\n").encode("utf-8-sig"))
    assert command("verify", "SAVED.PY") == command("verify", "mine.py")
    assert "-(-x) -> x" in command("rules", "SAVED.PY")[1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def (", "bad.py:1: "),
        ("\n1 / 0", "bad.py:2: ZeroDivisionError"),
        ("import sys\nsys.exit(0)", "bad.py:2: the file exits"),
        ("import eqsat\neqsat.optimize(cost='sise')", "bad.py:2: unknown cost model"),
        ("x = 1", "bad.py has no rules"),
        (RULES.replace("-(-x), x", "x, x"), "bad.py:8: rule doubled_back: the pattern is a bare variable"),
    ],
)
def test_a_bad_file_is_one_line(command, tmp_path, text, message):
    (tmp_path / "bad.py").write_text(text, "utf-8")
    status, _, error = command("verify", "bad.py")
    assert (status, error.count("\n")) == (1, 1)
    assert error.startswith(message)


def test_opt_takes_a_file_of_rules(command):
    pytest.importorskip("iree.compiler")
    assert "negf" in command("opt", "in.mlir", "--rules", "pointwise")[1]
    for rules in ("pointwise,mine.py", "mine.py"):
        status, out, _ = command("opt", "in.mlir", "--rules", rules)
        assert (status, "negf" in out, "linalg.generic" in out) == (0, False, True)


def test_explain_mlir(command, tmp_path):
    pytest.importorskip("iree.compiler")
    status, out, _ = command("explain", "in.mlir", "--rules", "mine.py", "--picture", "out.html")
    assert status == 0
    assert "doubled_back" in out
    assert "<svg" in (tmp_path / "out.html").read_text("utf-8")
    assert command("explain", "in.mlir", "--rules", "mine.py", "--why-not", "doubled_back")[1].startswith(
        "doubled_back: used"
    )


def test_explain_python(command, tmp_path):
    (tmp_path / "model.py").write_text("def f(x, b):\n    return x.T + b\n")
    status, out, _ = command("explain", "model.py:f", "--arg", "float32[2,3]", "--arg", "float32[]")
    assert status == 0
    assert "model.py:2: return x.T + b" in out
    assert "--arg" in command("explain", "model.py:f")[2]
    assert "Did you mean 'float32'" in command("explain", "model.py:f", "--arg", "flaot32[2]")[2]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("model.py:typo --arg int8[2]", "model.py:2: NameError"),
        ("model.py:typo --arg int8[2] --arg int8[2]", "model.py:typo: too many"),
        ("model.py:tpyo", "model.py: unknown function 'tpyo'. Did you mean 'typo'"),
        ("model.py:typo --arg int8[99999999999,99999999999]", "--arg int8["),
    ],
)
def test_explain_places_a_fault_of_the_function(command, tmp_path, words, message):
    (tmp_path / "model.py").write_text("def typo(x):\n    return y\n")
    status, _, error = command("explain", *words.split())
    assert (status, error.count("\n")) == (1, 1)
    assert error.startswith(message)


def test_explain_a_function_of_no_arguments(command, tmp_path):
    (tmp_path / "model.py").write_text("import numpy as np\ndef f():\n    return np.arange(3) * 2\n")
    assert command("explain", "model.py:f")[0] == 0


def test_what_a_file_of_rules_prints_stays_out_of_the_module(command, tmp_path):
    pytest.importorskip("iree.compiler")
    (tmp_path / "loud.py").write_text(RULES + "print('loaded')", "utf-8")
    quiet = command("opt", "in.mlir", "--rules", "mine.py")[1]
    assert command("opt", "in.mlir", "--rules", "loud.py") == (0, quiet, "loaded\n")


def test_a_name_that_the_locale_cannot_spell_is_escaped(tmp_path):
    (tmp_path / "mine.py").write_text(RULES.replace("doubled", "doublé"), "utf-8")
    words = [sys.executable, "-m", "eqsat", "rules", tmp_path / "mine.py"]
    assert rb"doubl\xe9_back" in subprocess.check_output(words, env=os.environ | {"PYTHONIOENCODING": "ascii"})
