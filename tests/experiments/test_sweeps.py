"""`eqsat.sweep`, its files, its command and its plots."""

import csv
import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import eqsat
from eqsat.cli import main
from eqsat.experiments import cells
from eqsat_extract.suite import SUITE

X = np.linspace(-1, 1, 96, dtype=np.float32).reshape(8, 12)


def scaled(x):
    return np.exp(x[0]) * x


def in_place(x):
    x += np.sin(x[0])


def run(programs=(scaled, X), **keywords):
    return eqsat.sweep(programs, **{"seconds": 0, "progress": False, **keywords})


@pytest.fixture(scope="module")
def rows():
    return run([(scaled, X), (in_place, X.copy())], rules=["default", []], costs=["flops", "traffic"])


def test_a_row_for_each_combination(rows):
    assert [(row["rules"], row["cost"], row["kernels"]) for row in rows[:2]] == [
        ("default", "flops", 2),
        ("default", "traffic", 1),
    ]
    assert [row["program"] for row in rows] == ["scaled"] * 4 + ["in_place"] * 4
    assert {(row["status"], row["error"]) for row in rows} == {("ok", None)}
    assert rows[0]["nodes"] > rows[2]["nodes"] and rows[2]["rules"] == "none"


def test_the_suite_is_right():
    assert [(row["program"], row["status"]) for row in run("suite")] == [(name, "ok") for name in SUITE]


def test_a_failing_cell_does_not_stop_the_rest():
    rows = run(costs={"broken": lambda node: 1 / 0, "size": "size"})
    assert [row["status"] for row in rows] == ["failed", "ok"]
    assert rows[0]["error"].startswith("ZeroDivisionError")


@pytest.mark.parametrize("program", [scaled, in_place])
def test_a_wrong_answer_is_recorded(program, monkeypatch):
    def off_by_one(self, x):
        result = program(x)
        (x if result is None else result)[2, 3] += 1
        return result

    monkeypatch.setattr(cells.Candidate, "__call__", off_by_one)
    [row] = run((program, X.copy()))
    assert row["status"] == "wrong" and "at [2, 3]" in row["error"]


@pytest.mark.parametrize("name", ["results.csv", "results.JSON"])
def test_it_resumes_after_an_interrupt(name, tmp_path):
    def interrupt(row, done, total):
        if done == 2:
            raise KeyboardInterrupt

    keywords, ran = {"costs": ["size", "flops", "traffic"], "output": tmp_path / name}, []
    with pytest.raises(KeyboardInterrupt):
        run(**keywords, progress=interrupt)
    saved = eqsat.read_results(tmp_path / name)
    rows = run(**keywords, progress=lambda row, *counts: ran.append((row["cost"], *counts)))
    assert ran == [("traffic", 3, 3)]
    assert len(saved) == 2 and rows[:2] == saved and eqsat.read_results(tmp_path / name) == rows


def test_a_changed_cell_runs_again_and_other_rows_stay(tmp_path):
    output = tmp_path / "results.csv"
    run(costs="size", output=output)
    assert run(costs={"mine": lambda node: node.flops}, output=output)[0]["kernels"] == 2
    assert run(costs={"mine": lambda node: node.bytes}, output=output)[0]["kernels"] == 1
    assert [row["cost"] for row in eqsat.read_results(output)] == ["size", "mine"]


def test_text_stays_text(tmp_path):
    labels = ["=1+1", "'quoted", '-a,"b"\nc', "$x^$ µ"]
    rows = run(dict.fromkeys(labels, (scaled, X)), output=tmp_path / "results.csv")
    with open(tmp_path / "results.csv", newline="", encoding="utf-8") as file:
        assert [row["program"][0] for row in csv.DictReader(file)] == ["'", "'", "'", "$"]
    assert eqsat.read_results(tmp_path / "results.csv") == rows
    eqsat.plot_growth(rows, tmp_path / "growth.png")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "name,age\nx,1\n", "line 1"),
        ("a.json", '{"rows": []}', "'format'"),
        ("a.json", '{"format": "eqsat-sweep", "version": 2}', "'version' 2"),
        ("a.json", "{\n,", "line 2"),
        pytest.param("a.json", "[" * 100_000, "invalid JSON", id="nested"),
        ("a.txt", "notes", ".csv or .json"),
    ],
)
def test_another_file_is_not_overwritten(name, text, message, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(eqsat.ProgramError, match=message):
        run(output=tmp_path / name)
    assert (tmp_path / name).read_text() == text


def test_read_only_results_are_kept(tmp_path, monkeypatch):
    (tmp_path / "a.csv").touch()
    monkeypatch.setattr("os.access", lambda path, mode: path != tmp_path / "a.csv")  # no mode would stop root
    with pytest.raises(PermissionError, match=r"a\.csv"):
        run(output=tmp_path / "a.csv")


def dask_executor():
    from distributed import Client

    with Client(processes=False, n_workers=1, threads_per_worker=2, dashboard_address=None) as client:
        yield client.get_executor()


def thread_executor():
    with ThreadPoolExecutor(2) as executor:
        yield executor


def forked_executor():
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as executor:
        yield executor


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("executors", [thread_executor, forked_executor, dask_executor])
def test_any_executor(executors):
    costs = {"flops": lambda node: node.flops, "bytes": lambda node: node.bytes, "measured": "measured"}
    for executor in executors():
        rows = run([(lambda x: np.exp(x[0]) * x, X), (in_place, X.copy())], costs=costs, executor=executor)
    assert [row["error"] for row in rows] == [None] * 6
    assert [row["kernels"] for row in rows[:2]] == [2, 1]


def test_the_command(tmp_path, capsys):
    (tmp_path / "mine.py").write_text(
        "import numpy as np\n"
        "PROGRAMS = {'scaled': (lambda x: np.exp(x[0]) * x, np.ones((8, 12)))}\n"
        "def cost(node):\n    return node.bytes\n"
    )
    (tmp_path / "negate.mlir").write_text(
        "func.func @main(%x: tensor<4xi32>) -> tensor<4xi32> {\n"
        "  %y = stablehlo.negate %x : tensor<4xi32>\n  return %y : tensor<4xi32>\n}"
    )
    text = '\ufeff# two\r\nprograms = ["mine.py", "negate.mlir"]\r\ncosts = ["flops", "mine.py:cost"]\r\nseconds = 0'
    (tmp_path / "sweep.toml").write_bytes(text.encode())
    assert main(["sweep", str(tmp_path / "sweep.toml"), "-o", str(tmp_path / "out.csv"), "--plots", str(tmp_path)]) == 0
    assert [row["kernels"] for row in eqsat.read_results(tmp_path / "out.csv")] == [2, 1, 1, 1]
    captured = capsys.readouterr()
    assert "[4/4] negate.mlir" in captured.err and len(captured.out.splitlines()) == 5
    assert sorted(path.stem for path in tmp_path.glob("*.png")) == ["growth", "predictions", "speedups"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('cost = ["size"]', "Did you mean 'costs'"),
        ('costs = ["sise"]', "key 'costs': unknown cost model 'sise'"),
        ("extractors = 3", "key 'extractors'"),
        ('rules = ["fuze"]', "key 'rules'"),
        ('programs = ["gone.mlir"]', "key 'programs': there is no file"),
        ('fast_math = "yes"', "key 'fast_math'"),
        ("seconds = -1", "sweep.toml, key 'seconds'"),
        ('costs = ["mine.py"]', "as in mine.py:NAME"),
        ("[limits]\nnode = 3", "key 'limits'"),
        ("\n\ncosts = [size]", "line 3"),
    ],
)
def test_a_malformed_sweep_file_names_the_key_or_line(text, message, tmp_path, capsys):
    (tmp_path / "sweep.toml").write_text(text)
    assert main(["sweep", str(tmp_path / "sweep.toml")]) == 1
    assert message in capsys.readouterr().err


def test_a_fault_in_a_file_of_cost_models_has_its_place(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text("def cost(node):\n    return node.flop\n")
    for name, message in (("cots", "Did you mean 'cost'"), ("cost", "(at mine.py:2)")):
        assert main(["sweep", "--programs", "skew_part", "--costs", f"mine.py:{name}"]) == 1
        assert message in capsys.readouterr().err


def test_plots_show_the_rows(rows):
    made_up = [{"predicted": p, "seconds": s} for p, s in ((1, 1.0), (2, 3.0), (3, 2.0))]
    assert eqsat.plot_predictions(made_up).axes[0].get_title() == "Spearman 0.50"
    timed = [row | {"seconds": 1.0 if row["rules"] == "default" else 4.0} for row in rows]
    bars = eqsat.plot_speedups(timed, baseline="none / flops").axes[0].patches
    assert [bar.get_x() + bar.get_width() for bar in bars] == pytest.approx([4, 4, 1, 1])
    assert list(eqsat.plot_growth(rows).axes[0].lines[0].get_ydata()) == rows[0]["growth"]
