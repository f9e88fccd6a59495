"""`eqsat opt` and `eqsat run`, as a user calls them."""

import io
import os
import re
import subprocess
import sys
import zipfile

import ml_dtypes
import numpy as np
import pytest

from eqsat.cli import main
from mlir_oracles import FORMS, op_counts, parsed, read_back

ADD = """func.func @main(%a: tensor<2x3xf32>, %b: tensor<3x2xf32>) -> (tensor<3x2xf32>, tensor<2x3xf32>) {
  // café
  %t = stablehlo.transpose %a, dims = [1, 0] : (tensor<2x3xf32>) -> tensor<3x2xf32>
  %r = stablehlo.add %t, %b : tensor<3x2xf32>
  return %r, %a : tensor<3x2xf32>, tensor<2x3xf32>
}
"""
BROKEN = ADD.replace("%t, %b", "%t, %missing")
A, B = np.arange(6, dtype=np.float32).reshape(2, 3), np.full((3, 2), 10, np.float32)


@pytest.fixture
def eqsat(tmp_path, monkeypatch, capsysbinary):
    """Runs the command in a directory that holds `in.mlir`, and gives (status, output, errors)."""
    monkeypatch.chdir(tmp_path)

    def call(*words, source=ADD):
        data = source.encode() if isinstance(source, str) else source
        (tmp_path / "in.mlir").write_bytes(data)
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        status = main(words)
        return status, *(stream.decode() for stream in capsysbinary.readouterr())

    return call


def test_files_pipes_and_bytecode_give_the_same_text(eqsat, tmp_path):
    status, text, errors = eqsat("opt", "in.mlir")
    assert (status, errors, op_counts(text)["linalg.generic"]) == (0, "", 1)
    bytecode = io.BytesIO()
    parsed(ADD).operation.write_bytecode(bytecode)
    for source in (ADD, bytecode.getvalue(), ADD.replace("\n", "\r\n").encode("utf-8-sig")):
        assert eqsat("opt", "-", source=source) == (0, text, "")
    assert eqsat("opt", "in.mlir", "-o", "in.mlir") == (0, "", "")
    assert (tmp_path / "in.mlir").read_text() == text
    assert [path.name for path in tmp_path.iterdir()] == ["in.mlir"]


def test_the_text_is_the_same_in_another_process_and_needs_no_native_code(eqsat):
    script = "import sys, eqsat.cli; eqsat.cli.main(['opt', 'in.mlir']); sys.exit('eqsat.compiled' in sys.modules)"
    text = eqsat("opt", "in.mlir")[1]
    environment = os.environ | {"PYTHONHASHSEED": "1"}
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=environment, check=True)
    assert done.stdout == text


def test_no_rules_leave_the_ops_as_they_came(eqsat):
    counts = op_counts(eqsat("opt", "--rules", "", "--emit", "stablehlo")[1])
    assert counts == op_counts(ADD)


def test_split_input_names_the_line_in_the_whole_file(eqsat, tmp_path):
    status, text, _ = eqsat("opt", "--split-input-file", source=f"{ADD}// -----\r\n{ADD}")
    assert status == 0
    assert [op_counts(part)["linalg.generic"] for part in text.split("// -----")] == [1, 1]
    source = f"{BROKEN}// -----\n{ADD}// -----\n{BROKEN}"
    status, text, errors = eqsat("opt", "in.mlir", "--split-input-file", source=source)
    assert (status, text.count("linalg.generic")) == (1, 1)
    assert re.findall(r"^in\.mlir:(\d+):\d+: ", errors, re.MULTILINE) == ["4", "18"]
    assert eqsat("opt", "in.mlir", "--split-input-file", "-o", "out.mlir", source=source)[0] == 1
    assert not (tmp_path / "out.mlir").exists()


@pytest.mark.parametrize(
    ("words", "source", "message"),
    [
        (["in.mlir"], BROKEN, r"in\.mlir:4:\d+: use of undeclared"),
        (["-"], ADD[:200], r"<stdin>:\d+:\d+: "),
        (["in.mlir"], bytes(range(128, 256)), r"in\.mlir:1:1: "),
        (["absent.mlir"], ADD, r"absent\.mlir: No such file"),
        (["."], ADD, r"\.: Is a directory"),
        (["--emit", "flwo"], ADD, "unknown form 'flwo'. Did you mean 'flow'"),
        (["--rules", "pointwise,flod"], ADD, ".*Did you mean 'fold'"),
        (["--cost", "rooflin"], ADD, ".*Did you mean 'roofline'"),
        (["--extractor", "serch"], ADD, ".*Did you mean 'search'"),
        (["in.mlir", "--max-ops", "3"], ADD, r"in\.mlir:\d+:\d+: .*limit"),
        (["in.mlir"], "func.func @f(%x: tensor<2xf32>) {\n%r = enzyme.extract %x[2] : (tensor<2xf32>) -> f32\nreturn }",
         r"in\.mlir:2:\d+: .*out of bounds"),
    ],
)  # fmt: skip
def test_an_error_is_one_line_and_leaves_the_output_file(eqsat, tmp_path, words, source, message):
    (tmp_path / "out.mlir").write_text("kept")
    status, text, errors = eqsat("opt", *words, "-o", "out.mlir", source=source)
    assert (status, text, errors.count("\n")) == (1, "", 1)
    assert re.match(message, errors), errors
    assert (tmp_path / "out.mlir").read_text() == "kept"


def test_an_output_keeps_its_link_and_its_mode(eqsat, tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    assert eqsat("opt", "-o", "link")[0] == 0
    assert (tmp_path / "link").is_symlink()
    assert "func.func" in (tmp_path / "real").read_text()
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600
    assert eqsat("opt", "-o", "absent/out")[::2] == (1, "absent/out: No such file or directory\n")


@pytest.mark.parametrize("form", FORMS)
def test_a_module_keeps_all_that_eqsat_does_not_know(eqsat, form):
    source = r"""module @"a b" attributes {a.note = 1 : i32} {
      func.func private @outside(tensor<?xf32>) -> tensor<?xf32>
      func.func @"x\22(\0A"(%x: tensor<?xf32> {a.b = "%0 }"}, %m: memref<f32>) -> (tensor<?xf32> {a.c}) attributes {k} {
        %y = stablehlo.negate %x : tensor<?xf32>
        %z = call @outside(%y) : (tensor<?xf32>) -> tensor<?xf32>
        %v = memref.load %m[] : memref<f32>
        %w = arith.mulf %v, %v : f32
        memref.store %w, %m[] : memref<f32>
        %r = "other.op"(%z) ({
          %inner = stablehlo.abs %y : tensor<?xf32>
          "other.yield"(%inner) : (tensor<?xf32>) -> ()
        }) {mode = "fast"} : (tensor<?xf32>) -> tensor<?xf32>
        return %r : tensor<?xf32>
      }
      module { util.func public @tied(%a: tensor<2xf32> {a.d}) -> %a {
        %r = stablehlo.abs %a : tensor<2xf32>
        util.return %r : tensor<2xf32>
      } }
    }"""
    status, text, _ = eqsat("opt", "--emit", form, source=source)
    assert status == 0

    def outline(module):
        return [line for line in str(parsed(module)).splitlines() if re.search(r"module|func |memref\.|mode =", line)]

    def without_value_names(lines):
        return [re.sub(r"%\d+(?! })", "%", line) for line in lines]

    assert without_value_names(outline(text)) == without_value_names(outline(source))
    assert text.count("stablehlo.") == (3 if form == "stablehlo" else 0)


def test_types_that_cannot_run_are_lowered(eqsat):
    source = """func.func @main(%a: tensor<4xui4>, %f: tensor<4xf8E4M3FN>) -> (tensor<4xui4>, tensor<4xf8E4M3FN>) {
      %c = stablehlo.constant dense<[1, 2, 15, 3]> : tensor<4xui4>
      %q = stablehlo.divide %a, %c : tensor<4xui4>
      %s = stablehlo.sign %f : tensor<4xf8E4M3FN>
      return %q, %s : tensor<4xui4>, tensor<4xf8E4M3FN> }"""
    text = eqsat("opt", "--rules", "pointwise", source=source)[1]
    assert (op_counts(text)["linalg.generic"], op_counts(text)["arith.divui"]) == (2, 1)
    assert "dense<[1, 2, -1, 3]> : tensor<4xi4>" in text


def test_run_saves_or_prints_the_results(eqsat):
    np.save("a.npy", np.asfortranarray(A))
    np.save("b.npy", B.astype(">f4"))
    assert eqsat("run", "in.mlir", "--inputs", "a.npy", "b.npy", "-o", "out.npz") == (0, "", "")
    with np.load("out.npz") as saved:
        np.testing.assert_equal(dict(saved), {"arr_0": A.T + B, "arr_1": A})
    np.savez("both.npz", A, B)
    text = eqsat("opt")[1]
    assert f"result 0: float32[3, 2]\n{A.T + B}\n" in eqsat("run", "-", "--inputs", "both.npz", source=text)[1]
    np.testing.assert_equal(read_back(text, A, B), (A.T + B, A))


def test_run_takes_bfloat16_and_dynamic_shapes(eqsat):
    source = """func.func @double(%x: tensor<?xbf16>) -> tensor<?xbf16> {
      %r = stablehlo.add %x, %x : tensor<?xbf16>
      return %r : tensor<?xbf16> }
    func.func @other() { return }"""
    np.save("x.npy", np.array([1.5, -3, 7], ml_dtypes.bfloat16))
    assert eqsat("run", "in.mlir", "--function", "double", "--inputs", "x.npy", "-o", "o.npz", source=source)[0] == 0
    with np.load("o.npz") as saved:
        assert saved["arr_0"].view(ml_dtypes.bfloat16).tolist() == [3, -6, 14]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (["a.npy"], r"in\.mlir:1:1: .*takes 2 arguments"),
        (["a.npy", "a.npy"], r"in\.mlir:1:1: wrong input a\.npy: argument 1 .* must be tensor<3x2xf32>"),
        (["a.npy", "in.mlir"], r"in\.mlir: not a \.npy"),
        (["a.npy", "cut.npy"], r"cut\.npy: cannot read an array"),
        (["a.npy", "objects.npy"], r"objects\.npy: cannot read an array"),
        (["a.npy", "notes.npz"], r"notes\.npz\['notes\.txt'\]: not an array"),
        (["a.npy", "locked.npz"], r"locked\.npz: cannot read an array: .*encrypted"),
    ],
)
def test_run_names_a_wrong_input(eqsat, tmp_path, inputs, message):
    np.save("a.npy", A)
    np.save("objects.npy", np.array([{}]))
    (tmp_path / "cut.npy").write_bytes((tmp_path / "a.npy").read_bytes()[:-4])
    for name, flags in (("notes.npz", 0), ("locked.npz", 1)):
        with zipfile.ZipFile(name, "w") as archive:
            archive.writestr("notes.txt", "")
            archive.getinfo("notes.txt").flag_bits |= flags
    (tmp_path / "out.npz").write_text("kept")
    status, _, errors = eqsat("run", "in.mlir", "--inputs", *inputs, "-o", "out.npz")
    assert status == 1
    assert re.match(message, errors), errors
    assert (tmp_path / "out.npz").read_text() == "kept"


def test_run_takes_numbered_arrays_by_number(eqsat):
    np.savez("ordered.npz", A, B)
    np.savez("repacked.npz", arr_1=B, arr_0=A)
    assert eqsat("run", "in.mlir", "--inputs", "repacked.npz") == eqsat("run", "in.mlir", "--inputs", "ordered.npz")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run in.mlir --inputs both.npz -o ./both.npz", "would overwrite the input both.npz"),
        ("run in.mlir --inputs both.npz -o in.mlir", "would overwrite the input in.mlir"),
        ("opt in.mlir --rules mine.py -o mine.py", "would overwrite the input mine.py"),
        ("explain in.mlir --picture link.svg", "would overwrite the input in.mlir"),
        ("run in.mlir --inputs both.npz -o out.npy", "name it .npz"),
        ("opt in.mlir -o new/", "new/: Is a directory"),
        ("explain in.mlir --picture new.svg --why-not flod_view", "Did you mean 'fold_view'"),
        ("calibrate -o .", ".: Is a directory"),
        ("sweep --plots in.mlir", "in.mlir: Not a directory"),
    ],
)
def test_a_refused_command_changes_no_file(eqsat, tmp_path, words, message):
    np.savez("both.npz", A, B)
    (tmp_path / "in.mlir").write_bytes(ADD.encode())
    (tmp_path / "mine.py").write_text("# rules")
    (tmp_path / "link.svg").symlink_to("in.mlir")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, text, errors = eqsat(*words.split())
    assert (status, text, errors.count("\n")) == (1, "", 1)
    assert message in errors
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_read_only_output_is_kept(eqsat, tmp_path, monkeypatch):
    (tmp_path / "out.mlir").write_text("kept")
    monkeypatch.setattr(os, "access", lambda path, mode: path != "out.mlir")  # no mode would stop root
    assert eqsat("opt", "-o", "out.mlir") == (1, "", "out.mlir: Permission denied\n")


@pytest.mark.parametrize(("words", "hint"), [(["otp"], "'opt'"), (["opt", "--emti=flow"], "--emit")])
def test_a_misspelt_command_or_option_gets_the_nearest(words, hint, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(words)
    assert f"Did you mean {hint}?" in capsys.readouterr().err


def test_a_misspelt_name_is_one_error_for_all_parts(eqsat):
    assert eqsat("opt", "--split-input-file", "--cost", "sise", source=f"{ADD}// -----\n{ADD}")[2].count("\n") == 1
