"""Runs a script in Python: its native programs, and the calls between them."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eqsat.errors import ProgramError, UnsupportedError
from eqsat_codegen.native.compose import Call, Case, Loop
from eqsat_codegen.native.entry import Run, checked_arguments
from eqsat_codegen.native.launches import Argument, NativeProgram
from eqsat_codegen.native.split import Duplicate, Script

Action = Callable[..., Sequence[np.ndarray]]


def bind(script: Script, arguments: Sequence[Argument], load: Callable[[NativeProgram], Run]) -> Run:
    loaded: dict[int, Run] = {}

    def action(what: Any) -> Action:
        match what:
            case Script():
                return _runner(what, [action(stage.action) for stage in what.stages])
            case Duplicate():
                return lambda array: (np.array(array, array.dtype.newbyteorder("="), order="C"),)
            case Call():
                return functools.partial(_call, what)
            case Loop(condition, body):
                return functools.partial(_loop, action(condition), action(body), len(body.results))
            case Case(branches):
                return functools.partial(_case, [action(branch) for branch in branches])
        if id(what) not in loaded:
            loaded[id(what)] = load(what)
        return loaded[id(what)]

    run = action(script)
    return lambda *given: tuple(run(*checked_arguments(arguments, given)))


def _runner(script: Script, actions: Sequence[Action]) -> Action:
    stages = [(action, *stage[1:]) for action, stage in zip(actions, script.stages)]
    constants, results = script.constants, script.results

    def run(*params: np.ndarray) -> list[np.ndarray]:
        slots = constants.copy()
        slots.update(enumerate(params))
        read = slots.__getitem__
        for action, inputs, outputs, freed in stages:
            slots.update(zip(outputs, action(*map(read, inputs))))
            for slot in freed:
                del slots[slot]
        return list(map(read, results))

    return run


def _call(call: Call, *operands: np.ndarray) -> list[np.ndarray]:
    callee, types, origin = call
    if callee.function is None:
        raise UnsupportedError(f"{origin or 'program'}: cannot run the op {callee.name}")
    views = [operand.view() for operand in operands]
    for view in views:
        view.setflags(False)
    arrays = [np.asarray(value) for value in callee.function(*views)]
    if len(arrays) != len(types):
        raise ProgramError(f"{origin or 'program'}: {callee.name} gave {len(arrays)} results, not {len(types)}")
    for k, (array, (dtype, shape)) in enumerate(zip(arrays, types)):
        if array.shape != shape or (array.dtype != dtype and array.dtype.newbyteorder() != dtype):
            found = f"{array.dtype.name}{list(array.shape)}"
            raise ProgramError(f"{origin or 'program'}: {callee.name} gave {found} where {types[k]} was expected")
        # A view of an operand is read-only too, so it is copied here.
        if (
            not array.flags.carray
            or array.dtype != dtype
            or (k and any(np.may_share_memory(array, x) for x in arrays[:k]))
        ):
            arrays[k] = np.array(array, dtype, order="C")
    return arrays


def _loop(condition: Action, body: Action, carried: int, *operands: np.ndarray) -> list[np.ndarray]:
    state = list(operands)
    while condition(*state)[0]:
        state[:carried] = body(*state)
    return state[:carried]


def _case(branches: Sequence[Action], selector: np.ndarray, *operands: np.ndarray) -> Sequence[np.ndarray]:
    choice = int(selector)
    return branches[choice if 0 <= choice < len(branches) else -1](*operands)
