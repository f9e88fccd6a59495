"""How each compiler is given a benchmark program.

A program is compiled on one input, then checked and timed on another. Peers get their own array type, already on their
device, and eqsat gets NumPy arrays. So XLA and IREE are timed on a dense copy of a strided or Fortran-order input.
Every call allocates its outputs.
"""

import functools
import importlib.util

import numpy as np
import programs
from answers import as_tuple, check
from programs import WORKLOADS, make_inputs
from turns import WARM_UP, Ready, timed

import eqsat
from eqsat_codegen.host import usable_cpus

_IREE_FLAGS = (
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
    "--iree-opt-level=O3",
    "--iree-input-demote-f64-to-f32=false",
)

_PROGRAMS = WORKLOADS | {WARM_UP: ("small", lambda x: x - x * x, [(3,)], False)}


def optimized(name, examples, **options):
    _, function, _, fast_math = _PROGRAMS[name]
    return eqsat.optimize(function, *examples, fast_math=fast_math, strict=True, **options)


def warm_up():
    """Pays for eqsat's imports and its runtime, and leaves the runtime in the disk cache as any earlier use would."""
    optimized(WARM_UP, make_inputs(_PROGRAMS[WARM_UP][2]))


@functools.cache
def _programs_in_jax():
    import jax

    jax.config.update("jax_enable_x64", True)
    copy = importlib.util.module_from_spec(programs.__spec__)
    programs.__spec__.loader.exec_module(copy)
    copy.np = jax.numpy
    return _PROGRAMS | copy.WORKLOADS


def jitted(name):
    """The program with `jax.numpy` for `np`."""
    import jax

    return jax.jit(_programs_in_jax()[name][1], keep_unused=True)


def stablehlo_text(name, examples):
    return jitted(name).lower(*examples).as_text()


# Each gives the compiled function, and the conversions of an array from NumPy's and back.


def _numpy(name, examples):
    return _PROGRAMS[name][1], np.asarray, np.asarray


def _eqsat(name, examples):
    return optimized(name, examples), np.asarray, np.asarray


def _xla(name, examples):
    import jax

    compiled = jitted(name).lower(*examples).compile()

    def call(*arrays):
        results = compiled(*arrays)
        as_tuple(results)[-1].block_until_ready()
        return results

    return call, jax.device_put, np.asarray


def _inductor(name, examples):
    import torch

    function = _PROGRAMS[name][1]
    torch.compiler.reset()
    torch.set_grad_enabled(False)

    @torch.compile(fullgraph=True, dynamic=False)
    def call(*tensors):
        return [torch.from_numpy(result) for result in as_tuple(function(*[tensor.numpy() for tensor in tensors]))]

    call(*map(torch.from_numpy, examples))
    return call, torch.from_numpy, torch.Tensor.numpy


@functools.cache
def _iree_config():
    import iree.runtime

    iree.runtime.flags.parse_flags(f"--task_topology_group_count={usable_cpus()}")
    return iree.runtime.Config("local-task")


def _iree(name, examples):
    import iree.compiler
    import iree.runtime

    binary = iree.compiler.compile_str(stablehlo_text(name, examples), input_type="stablehlo", extra_args=_IREE_FLAGS)
    context = iree.runtime.SystemContext(config=_iree_config())
    module = iree.runtime.VmModule.copy_buffer(context.instance, binary)
    context.add_vm_module(module)

    def to_device(array):
        return iree.runtime.asdevicearray(_iree_config().device, np.ascontiguousarray(array))

    return context.modules[module.name]["main"], to_device, lambda result: result.to_host().copy()


def _prepare(compile_, name):
    _, function, specs, _ = _PROGRAMS[name]
    (call, convert, convert_back), seconds = timed(compile_, name, make_inputs(specs, seed=0))
    inputs = make_inputs(specs, seed=1)
    arguments = [convert(array) for array in inputs]
    check([convert_back(result) for result in as_tuple(call(*arguments))], function(*inputs))
    return Ready(call, arguments, seconds)


CONTENDERS = {
    label: functools.partial(_prepare, compile_)
    for label, compile_ in {"NumPy": _numpy, "XLA": _xla, "Inductor": _inductor, "IREE": _iree, "eqsat": _eqsat}.items()
}
_NEEDS = {"XLA": ("jax",), "Inductor": ("torch",), "IREE": ("jax", "iree", "iree.compiler", "iree.runtime")}


def missing_module(label):
    """The first module that a contender needs and that is not installed, if any."""
    return next((module for module in _NEEDS.get(label, ()) if importlib.util.find_spec(module) is None), None)
