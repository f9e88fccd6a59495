"""Small kernels written directly in LLVM IR, to test the runtime apart from the generator."""

import hashlib

from eqsat.ir.types import F64, TensorType
from eqsat_codegen.machine import current_machine
from eqsat_codegen.native.launches import KERNEL_PARAMS, Argument, Launch, NativeProgram, Pointer
from eqsat_codegen.native.llvm_text import Function, Module, Operand


def kernel(task, pointers):
    """`task(f, number, pointers, scratch)` writes the code of one task. Gives a symbol and its module."""
    module = Module(current_machine())
    f = Function(module, "KERNEL", KERNEL_PARAMS)
    table, first, end, scratch = f.params
    places = [f.let("ptr", f"getelementptr ptr, {table}, i64 {k}") for k in range(pointers)]
    loaded = [f.let("ptr", f"load ptr, {place}") for place in places]
    f.loop(first, end, 1, lambda number, _: task(f, number, loaded, scratch))
    f.finish()
    symbol = "k" + hashlib.sha256(str(module).encode()).hexdigest()[:16]
    return symbol, str(module).replace("KERNEL", symbol)


def element(f, pointer, position):
    return f.let("ptr", f"getelementptr double, {pointer}, {position}")


def binary_kernel(opcode, scalar=False):
    """Each task sets one float64 of the third pointer, by way of scratch. With `scalar`, the second holds only one."""

    def task(f, number, pointers, scratch):
        left = f.let("double", f"load double, {element(f, pointers[0], number)}")
        right = f.let("double", f"load double, {pointers[1] if scalar else element(f, pointers[1], number)}")
        f.do(f"store volatile {f.binary(opcode, left, right)}, {scratch}")
        f.do(f"store {f.let('double', f'load volatile double, {scratch}')}, {element(f, pointers[2], number)}")

    return kernel(task, 3)


def binary_program(size, opcode="fadd", *, parallel=False, in_place=False, scalar=False, seconds=0.0):
    """`x op y`, into a new array or into `x`."""
    symbol, text = binary_kernel(opcode, scalar)
    type_ = TensorType(F64, (size,))
    x, y = Pointer("argument", 0, 0), Pointer("argument", 1, 0)
    launch = Launch(symbol, (x, y, x if in_place else Pointer("output", 0, 0)), size, parallel, 8)
    arguments = Argument(type_, None, in_place), Argument(TensorType(F64, ()) if scalar else type_, None, False)
    return NativeProgram({symbol: text}, (launch,), arguments, () if in_place else (type_,), (), 0, seconds)


def sleeping_program(tasks, microseconds, seconds):
    """Each task sleeps and then writes the identity of its thread."""

    def task(f, number, pointers, scratch):
        f.call("i32", "usleep", Operand("i32", str(microseconds)))
        f.do(f"store {f.call('i64', 'pthread_self')}, {element(f, pointers[0], number)}")

    symbol, text = kernel(task, 1)
    launch = Launch(symbol, (Pointer("output", 0, 0),), tasks, True, 0)
    return NativeProgram({symbol: text}, (launch,), (), (TensorType(F64, (tasks,)),), (), 0, seconds)
