"""Independent checks of emitted MLIR: MLIR's verifier, XLA and IREE. `read_back` is eqsat's own reader."""

import collections

import numpy as np
from iree.compiler import ir, passmanager

from eqsat.frontends.mlir import read_module
from eqsat.interpreter import interpret
from eqsat.ir.types import kind

LINALG_FORMS = ("linalg", "linalg-map", "flow")
FORMS = (*LINALG_FORMS, "stablehlo")


def parsed(text, pipeline=None):
    """The verified module, after some of MLIR's own passes."""
    with ir.Context() as context:
        context.enable_multithreading(False)
        context.allow_unregistered_dialects = True
        module = ir.Module.parse(text)
        if pipeline:
            passmanager.PassManager.parse(f"builtin.module({pipeline})").run(module.operation)
        return module


def op_counts(text):
    module, counts = parsed(text), collections.Counter()

    def count(op):
        counts[op.name] += 1
        return ir.WalkResult.ADVANCE

    module.operation.walk(count)
    return counts


def read_back(text, *args):
    module = read_module(text)
    return interpret(module.program(module.entry, args), *args)


def run_xla(text, *args):
    import jax
    from jax.extend import backend
    from jaxlib import xla_client

    with jax.enable_x64(True):
        client = backend.get_backend("cpu")
        executable = client.compile_and_load(text, client.devices()[:1], xla_client.CompileOptions())
        return [np.array(result) for result in executable.execute([jax.device_put(arg) for arg in args])]


def run_xla_refined(text, *args):
    """XLA takes static shapes only, so StableHLO's own passes first fix a module to its arguments."""
    from jax.extend import mlir
    from jax.interpreters.mlir import ir as jax_ir
    from jax.interpreters.mlir import make_ir_context

    from eqsat.ir.types import TensorType
    from eqsat_codegen.mlir.spelling import tensor_type

    head, body = text.split("\n", 2)[1:]
    results = head.split(") -> ")[1].removesuffix(" {")
    spelled = [part.split(": ")[1] for part in head.split("(")[1].split(")")[0].split(", ")]
    static = [tensor_type(TensorType(arg.dtype, arg.shape)) for arg in args]
    numbers = range(len(args))
    casts = "".join(f"%b{k} = stablehlo.convert %a{k} : ({static[k]}) -> {spelled[k]}\n" for k in numbers)
    count = results.count("tensor<")
    wrapper = f"""func.func @main({", ".join(f"%a{k}: {static[k]}" for k in numbers)}) -> {results} {{
        {casts} %r:{count} = call @inner({", ".join(f"%b{k}" for k in numbers)}) : ({", ".join(spelled)}) -> {results}
        return {", ".join(f"%r#{k}" for k in range(count))} : {results.strip("()")} }}"""
    with make_ir_context():
        module = jax_ir.Module.parse(f"module {{ {wrapper}\n{head.replace('@main', 'private @inner')}\n{body}")
        refined = mlir.refine_polymorphic_shapes(str(module).encode(), validate_static_shapes=True)
    return run_xla(refined, *args)


def compile_iree(text):
    """A callable from a function's name and its arguments to its results."""
    from iree import compiler, runtime

    flags = ["--iree-llvmcpu-target-cpu=generic", "--iree-input-demote-f64-to-f32=false", "--mlir-disable-threading"]
    binary = compiler.compile_str(text, target_backends=["llvm-cpu"], extra_args=flags)
    module = runtime.load_vm_flatbuffer(binary, driver="local-sync")

    def run(function, *args):
        results = module[function](*args)
        return [np.array(x.to_host()) for x in (results if isinstance(results, tuple | list) else [results])]

    return run


def run_iree(text, *args):
    return compile_iree(text)("main", *args)


def assert_same(got, wanted, tolerance=0.0, note=""):
    """With no tolerance, the signs of zeros must agree too."""
    assert len(got) == len(wanted), note
    for number, (a, b) in enumerate(zip(got, wanted)):
        where = f"result {number} {note}"
        assert (a.dtype, a.shape) == (b.dtype, b.shape), where
        if kind(b.dtype) in "biu":
            np.testing.assert_array_equal(a, b, err_msg=where)
            continue
        with np.errstate(all="ignore"):
            a, b = a.astype(complex), b.astype(complex)
        np.testing.assert_allclose(a, b, tolerance, tolerance, err_msg=where)
        if not tolerance:
            np.testing.assert_array_equal(np.signbit(a.real) & (a == a), np.signbit(b.real) & (b == b), err_msg=where)
