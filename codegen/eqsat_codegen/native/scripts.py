"""Runs a script in Python: its native programs, and the calls between them."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eqsat.errors import ProgramError, UnsupportedError
from eqsat_codegen.machine import Machine
from eqsat_codegen.native import guards
from eqsat_codegen.native.compose import Call, Case, Loop
from eqsat_codegen.native.entry import Loaded, Run, checked_arguments, idle
from eqsat_codegen.native.launches import Argument
from eqsat_codegen.native.split import Duplicate, Script

Action = Callable[..., Sequence[np.ndarray]]


def bind(script: Script, arguments: Sequence[Argument], library: Any, machine: Machine) -> Run:
    """`library` has the kernels of all the script's native programs."""
    loaded: dict[int, Run] = {}

    @functools.cache
    def admitting(wanted: tuple[Argument, ...], miss: Action) -> Action:
        """A builtin that returns its arguments if they are as wanted, which takes Python far longer to tell."""
        arrays, same = (tuple(map(kind, range(len(wanted)))) for kind in (guards.Array, guards.Passed))
        return idle(wanted, machine).guarded(arrays, (), same, miss)  # type: ignore[arg-type]

    def action(what: Any) -> Action:
        match what:
            case Script():
                return _runner(what, [action(stage.action) for stage in what.stages])
            case Duplicate():
                return lambda array: (np.array(array, array.dtype.newbyteorder("="), order="C"),)
            case Call():
                # To be fit for writing is to be writable and apart, as a result must be.
                results = tuple(Argument(type_, None, written=True) for type_ in what.results)
                return _caller(what, admitting(results, _nothing))
            case Loop(condition, body):
                return functools.partial(_loop, action(condition), action(body), len(body.results))
            case Case(branches):
                return functools.partial(_case, [action(branch) for branch in branches])
        if id(what) not in loaded:
            loaded[id(what)] = Loaded(what, library, machine).unguarded()
        return loaded[id(what)]

    run, checked = action(script), admitting(tuple(arguments), lambda *given: checked_arguments(arguments, given))
    return lambda *given: run(*checked(*given))  # type: ignore[return-value]


def _nothing(*_: Any) -> Any:
    return None


def _runner(script: Script, actions: Sequence[Action]) -> Action:
    """A function with a statement for each stage and a variable for each slot. A loop over them is slower."""

    def listed(slots: Sequence[int]) -> str:
        return "".join(f"slot{slot}, " for slot in slots)

    lines, assigned = ["def run(*params):"], set[int]()

    def read(slots: Sequence[int]) -> str:
        for slot in set(slots) - assigned:
            lines.append(f"slot{slot} = {'constants' if slot in script.constants else 'params'}[{slot}]")
        assigned.update(slots)
        return listed(slots)

    for number, (_, inputs, outputs, freed) in enumerate(script.stages):
        operands = read(inputs)
        lines += [f"[{listed(outputs)}] = action{number}({operands})", f"del [{listed(freed)}]"]
        assigned.update(outputs)
    lines.append(f"return ({read(script.results)})")
    names: dict[str, Any] = {f"action{number}": action for number, action in enumerate(actions)}
    names["constants"] = script.constants
    exec("\n    ".join(lines), names)
    return names.pop("run")


def _caller(call: Call, admit: Action) -> Action:
    function = call.callee.function

    def run(*operands: np.ndarray) -> Sequence[np.ndarray]:
        if function is None:
            raise UnsupportedError(f"{call.origin or 'program'}: cannot run the op {call.callee.name}")
        views = []
        for operand in operands:
            views.append(view := operand.view())
            view.setflags(write=False)
        values = tuple(function(*views))
        return admit(*values) or _normalised(call, values)

    return run


def _normalised(call: Call, values: Sequence[Any]) -> list[np.ndarray]:
    """Dense arrays of the declared types, each with memory of its own."""
    (callee, types, origin), arrays = call, list(map(np.asarray, values))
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
