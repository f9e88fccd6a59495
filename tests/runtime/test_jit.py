import ctypes
import dataclasses
import math

import numpy as np
import pytest

from eqsat.errors import EqsatError
from eqsat_codegen.machine import current_machine, named_machine
from eqsat_codegen.native import jit
from eqsat_codegen.native.runtime.library import runtime_text
from written_kernels import binary_kernel


def evaluate(body, *args, declarations=""):
    params = ", ".join(f"double %x{k}" for k in range(len(args)))
    text = f"{declarations}\ndefine double @f({params}) {{\n{body}\nret double %r\n}}"
    library = jit.link([jit.compile_object(text, current_machine())], ["f"])
    return ctypes.CFUNCTYPE(*[ctypes.c_double] * (len(args) + 1))(library["f"])(*args)


def test_a_product_is_rounded_before_it_is_added():
    x = 1 + 2.0**-30
    assert evaluate("%p = fmul double %x0, %x0\n%r = fadd double %p, %x1", x, -(x * x)) == 0


def test_libm_resolves_and_helpers_inline():
    helper = "define internal double @g(double %a, double %b) alwaysinline {%r = frem double %a, %b\nret double %r}"
    assert evaluate("%r = call double @g(double %x0, double %x1)", 7.5, 2.0, declarations=helper) == math.fmod(7.5, 2)


@pytest.mark.parametrize(
    ("body", "declarations"),
    [
        ("%r = nonsense", ""),
        ("%r = fadd double %r, %r", ""),
        ("%r = call double @no_such_function()", "declare double @no_such_function()"),
    ],
)
def test_llvm_errors_are_eqsat_errors(body, declarations):
    with pytest.raises(EqsatError, match="LLVM"):
        evaluate(body, declarations=declarations)
    with pytest.raises(EqsatError, match="LLVM"):
        jit.compile_kernels({"broken": "nonsense"}, current_machine())


def test_wide_vectors_stay_whole_where_llvm_would_prefer_halves():
    text = """define void @f(ptr %p) nounwind {
      %x = load <16 x float>, ptr %p
      %y = fadd <16 x float> %x, %x
      store <16 x float> %y, ptr %p
      ret void
    }"""
    vaddps_zmm0 = bytes.fromhex("62f17c4858c0")
    assert vaddps_zmm0 in jit.compile_object(text, named_machine("skylake-avx512"))


def test_equal_kernels_compile_once_and_the_memo_is_bounded(monkeypatch):
    kernels, machine = dict(map(binary_kernel, ["fadd", "fsub", "fmul"])), current_machine()
    first, second = jit.compile_kernels(kernels, machine), jit.compile_kernels(kernels, machine)
    assert all(first[symbol] is second[symbol] for symbol in kernels)
    monkeypatch.setattr(jit, "MEMO_BYTES", 0)
    jit.compile_kernels(kernels, machine)
    third = jit.compile_kernels(kernels, machine)
    assert not any(first[symbol] is third[symbol] for symbol in kernels)


def test_a_library_outlives_the_engine_that_loaded_it():
    library = jit.link([jit.compile_object("define i32 @f() {ret i32 7}", current_machine())], ["f"])
    jit._engine.cache_clear()
    assert ctypes.CFUNCTYPE(ctypes.c_int)(library["f"])() == 7


def test_two_batches_may_hold_the_same_kernel(monkeypatch):
    monkeypatch.setattr(jit, "MEMO_BYTES", 0)
    a, b, c = (binary_kernel(opcode, scalar=True) for opcode in ("fadd", "fsub", "frem"))
    machine = dataclasses.replace(current_machine(), threads=1)
    jit.compile_kernels({}, machine)
    objects = jit.compile_kernels(dict([a, b]), machine) | jit.compile_kernels(dict([b, c]), machine)
    library = jit.link_kernels(objects)
    assert len(set(objects.values())) == 2 and len({library[symbol] for symbol in objects}) == 3


@pytest.mark.parametrize(("cpu", "elf_machine"), [("neoverse-n1", 183), ("x86-64", 62)])
def test_the_runtime_compiles_for_each_architecture(cpu, elf_machine):
    machine = named_machine(cpu)
    assert np.frombuffer(jit.compile_object(runtime_text(machine), machine), "<u2", 10)[9] == elf_machine
