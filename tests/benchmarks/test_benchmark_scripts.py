"""Each measuring script runs to its end on a small case. No test depends on a time."""

import json
import platform
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import eqsat

FOLDER = Path(__file__).parents[2] / "benchmarks"


@pytest.fixture
def importable(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)


def run(script, *arguments, status=0):
    done = subprocess.run([sys.executable, FOLDER / script, *arguments], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


def rows(output, first_cell):
    table = [[cell.strip() for cell in line.strip("|").split("|")] for line in output.splitlines()]
    return [row[1:] for row in table if row[0] == first_cell]


def test_race_saves_what_it_prints(tmp_path):
    saved = tmp_path / "new" / "race.json"
    output = run("race.py", "--only", "small_chain", "--peers", "numpy,xla", "--json", saved)
    row = json.loads(saved.read_text())["programs"]["small_chain"]
    assert set(row["run"]) == set(row["compile"]) == {"NumPy", "XLA", "eqsat"}
    assert set(row["limit"]) == {"bytes", "flops"}
    assert run("race.py", "--load", saved) == output


def test_race_summarises_and_draws_saved_results(tmp_path):
    def row(group, run, failed=()):
        compiled = {label: 0.3 if label == "eqsat" else 0.1 for label in run}
        return {"group": group, "run": run, "compile": compiled, "failed": dict(failed), "limit": {"bytes": 0.5}}

    programs = {
        "swiglu": row("pointwise", {"NumPy": 16, "XLA": 8, "eqsat": 1}),
        "small_chain": row("small", {"NumPy": 1, "eqsat": 2}, {"XLA": "no such op"}),
    }
    saved, chart = tmp_path / "race.json", tmp_path / "race.svg"
    saved.write_text(json.dumps({"machine": "a", "contenders": ["NumPy", "XLA", "eqsat"], "programs": programs}))
    output = run("race.py", "--load", saved, "--chart", chart)
    assert rows(output, "the best peer of each program") == [["2", "2.00x", "0.50x (small_chain)"]]
    assert rows(output, "the same, without `small` and `algebra`") == [["1", "8.00x", "8.00x (swiglu)"]]
    assert "over XLA's, geometric mean: 3.00x" in output
    assert "XLA failed on small_chain" in output
    assert ElementTree.parse(chart).getroot().tag.endswith("svg")


def test_a_misspelt_program_is_refused():
    assert "no program or group is named 'sofmax'" in run("race.py", "--only", "small,sofmax", status=2)


def test_a_peer_that_is_not_installed_is_skipped(importable, monkeypatch, capsys):
    import race

    monkeypatch.setitem(sys.modules, "torch", None)
    assert list(race.installed(["NumPy", "Inductor", "eqsat"])) == ["NumPy", "eqsat"]
    assert "Skipping Inductor" in capsys.readouterr().err


def test_a_wrong_answer_is_noticed(importable):
    from answers import WrongAnswer, check

    right = np.array([1, 2, np.nan], np.float32)
    check(right * np.float32(1 + 1e-6), right)
    for wrong in (right * np.float32(1.01), right.astype(np.float64), right[:2], np.nan_to_num(right)):
        with pytest.raises(WrongAnswer):
            check(wrong, right)


def test_the_limit_counts_what_the_chosen_program_needs(importable):
    from machine_limit import work

    a, b = np.ones((30, 40), np.float32), np.ones((40, 50), np.float32)
    whole = eqsat.optimize(lambda a, b: a @ b, a, b).current().chosen
    assert work(whole) == (4 * (30 * 40 + 40 * 50 + 30 * 50), 4 * 2 * 30 * 40 * 50)
    last_row = eqsat.optimize(lambda a, b: (a @ b)[-1], a, b).current().chosen
    assert work(last_row) == (4 * (40 + 40 * 50 + 50), 4 * 2 * 40 * 50)


def test_greedy_fuses_even_where_that_repeats_work(importable):
    from ablation import CHOICES

    def function(x, row):
        return x * np.exp(np.sin(row))

    inputs = np.ones((512, 512)), np.ones(512)
    kernels = {label: eqsat.optimize(function, *inputs, **options).report.kernels for label, options in CHOICES.items()}
    assert kernels["greedy"] == 1 < kernels["no rules"]


@pytest.mark.parametrize(
    "script, name, options, columns",
    [
        ("ablation.py", "small_chain", [], [4]),
        ("interfaces.py", "kalman_predict", [], [4]),
        ("latency.py", "small_chain", ["--repeats", "1"], [2, 4]),
        ("cost_model_study.py", "small_chain", ["--samples", "3", "--seconds", "0"], [7]),
        ("applications.py", "black_scholes", ["--scale", "0.01"], [4]),
        pytest.param(
            *("memory.py", "small_chain", ["--calls", "100"], [2, 2]),
            marks=pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it needs Linux and glibc"),
        ),
    ],
)
def test_script_fills_its_tables(script, name, options, columns):
    found = rows(run(script, "--only", name, *options), name)
    assert [sum(map(bool, row)) for row in found] == columns


def test_models_reports_each_contender_and_outlives_one_that_fails(tmp_path):
    pytest.importorskip("torch")
    script, saved = tmp_path / "tiny.py", tmp_path / "models.json"
    script.write_text(
        f"import sys\nsys.path.insert(0, {str(FOLDER)!r})\nimport models\n"
        "def tiny():\n    import torch\n    return (lambda x: x.exp() * x), torch.ones(8)\n"
        "models.MODELS['tiny'], models.CONTENDERS['broken'] = tiny, lambda forward, x: 1 / 0\n"
        "if __name__ == '__main__':\n    sys.exit(models.main())\n"
    )
    options = ["--only", "tiny", "--contenders", "eager", "broken", "eqsat", "--rounds", "1", "--json", saved]
    assert "ZeroDivisionError" in run(script, *options, status=1)
    assert {name: list(row) for name, row in json.loads(saved.read_text())["tiny"].items()} == {
        "eager": ["compile", "error", "seconds"],
        "eqsat": ["compile", "error", "share", "in_pytorch", "seconds"],
    }


def test_scaling_compiles_each_size():
    output = run("scaling.py", "--ops", "12", "--steps", "2", "--opt-ops", "6")
    assert [row[0] for row in rows(output, "stencil_steps")] == ["12", "120", "20"]
    assert rows(output, "chain") and rows(output, "residual_stack") and rows(output, "60")
