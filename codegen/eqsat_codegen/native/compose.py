"""Joins the stages of a script that calls only checks into one native program, whose loops and cases are jumps."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from eqsat.ir.nodes import Callee, Origin
from eqsat.ir.types import TensorType
from eqsat_codegen.native.launches import Argument, NativeProgram, Pointer
from eqsat_codegen.native.split import Duplicate, Script, Stage
from eqsat_codegen.native.tables import Check, Copy, Jump, aligned

_MOST_STEPS_DOUBLED = 512
_COPY_BYTES_A_SECOND = 1e10


class Call(NamedTuple):
    callee: Callee
    results: tuple[TensorType, ...]
    origin: Origin | None

    @property
    def is_check(self) -> bool:
        """Whether the callee says that it gives nothing and does nothing if its first operand, an int64, is zero."""
        return getattr(self.callee.function, "passes_on_zero", False)


class Loop(NamedTuple):
    condition: Script
    body: Script  # the carried parameters are donated


class Case(NamedTuple):
    branches: tuple[Script, ...]  # the stage's first input, an int64, selects one


def compose(script: Script, arguments: Sequence[Argument]) -> NativeProgram:
    composer = _Composer()
    outputs = [Pointer("output", k, 0) for k in range(len(script.results))]
    steps = composer.script(script, [Pointer("argument", k, 0) for k in range(len(arguments))], outputs)
    types = tuple(script.types[slot] for slot in script.results)
    constants = tuple(constant for _, constant in composer.constants.values())
    return NativeProgram(
        composer.kernels, tuple(steps), tuple(arguments), types, constants, composer.arena_bytes, composer.seconds
    )


class _Composer:
    def __init__(self) -> None:
        self.kernels: dict[str, str] = {}
        self.constants: dict[int, tuple[int, np.ndarray]] = {}
        self.taken: dict[int, int] = {}  # the end of each part of the arena that is in use, by its start
        self.arena_bytes, self.seconds = 0, 0.0

    def allocate(self, size: int) -> Pointer:
        size, start = aligned(max(size, 1)), 0
        for other in sorted(self.taken):
            if other - start >= size:
                break
            start = self.taken[other]
        self.taken[start] = start + size
        self.arena_bytes = max(self.arena_bytes, start + size)
        return Pointer("arena", 0, start)

    def free(self, *pointers: Pointer) -> None:
        for pointer in pointers:
            del self.taken[pointer.offset]

    def constant(self, array: np.ndarray) -> Pointer:
        return Pointer("constant", self.constants.setdefault(id(array), (len(self.constants), array))[0], 0)

    def copy(self, target: Pointer, source: Pointer, type_: TensorType) -> Copy:
        self.seconds += type_.nbytes / _COPY_BYTES_A_SECOND
        return Copy((target, source), type_.nbytes)

    def script(self, script: Script, params: Sequence[Pointer], results: Sequence[Pointer]) -> list[Any]:
        places = {slot: self.constant(array) for slot, array in script.constants.items()}
        places |= dict(zip(script.results, results)) | dict(enumerate(params))
        steps = []
        for stage in script.stages:
            for slot in stage.outputs:
                if slot not in places:
                    places[slot] = self.allocate(script.types[slot].nbytes)
            steps += self.stage(stage, script, places)
            self.free(*(places[slot] for slot in stage.freed))
        return steps

    def stage(self, stage: Stage, script: Script, places: dict[int, Pointer]) -> list[Any]:
        inputs, outputs = ([places[slot] for slot in slots] for slots in (stage.inputs, stage.outputs))
        match stage.action:
            case Duplicate():
                return [self.copy(outputs[0], inputs[0], script.types[stage.inputs[0]])]
            case Loop(condition, body):
                return self.loop(condition, body, inputs)
            case Call():
                return [Check((inputs[0],))]
            case Case(branches):
                return _branching(inputs[0], [self.script(branch, inputs[1:], outputs) for branch in branches])
        return self.region(stage.action, inputs, outputs)

    def region(self, program: NativeProgram, inputs: list[Pointer], outputs: list[Pointer]) -> list[Any]:
        self.kernels |= program.kernels
        self.seconds += program.seconds
        arena = self.allocate(program.arena_bytes)
        self.free(arena)
        spaces = {"argument": inputs, "output": outputs, "constant": list(map(self.constant, program.constants))}

        def moved(pointer: Pointer) -> Pointer:
            base = arena if pointer.space == "arena" else spaces[pointer.space][pointer.number]
            return base._replace(offset=base.offset + pointer.offset)

        return [step._replace(pointers=tuple(map(moved, step.pointers))) for step in program.launches]

    def loop(self, condition: Script, body: Script, state: list[Pointer]) -> list[Any]:
        """Values that are not updated in place go back and forth between two buffers, so the body appears twice."""
        spare = {k: self.allocate(body.types[k].nbytes) for k, slot in enumerate(body.results) if slot != k}
        other = [spare.get(k, pointer) for k, pointer in enumerate(state)]
        flag = self.allocate(1)
        test, there = self.script(condition, state, [flag]), self.script(body, state, other)
        home = [self.copy(state[k], pointer, body.types[k]) for k, pointer in spare.items()]
        if spare and len(test) + len(there) <= _MOST_STEPS_DOUBLED:
            back = self.script(body, other, state)
            there += [*self.script(condition, other, [flag]), Jump((flag,), 1, (len(back) + 2, 1)), *back]
            leaving = home
        else:
            there, leaving = there + home, []
        self.free(flag, *spare.values())
        leave = Jump((flag,), 1, (len(there) + 2 + len(leaving), 1))
        return [*test, leave, *there, Jump((), 0, (-len(test) - 1 - len(there),)), *leaving]


def _branching(selector: Pointer, branches: list[list[Any]]) -> list[Any]:
    end = 1 + sum(len(branch) + 1 for branch in branches)
    steps: list[Any] = [None]
    starts = []
    for branch in branches:
        starts.append(len(steps))
        steps += [*branch, Jump((), 0, (end - len(steps) - len(branch),))]
    return [Jump((selector,), 8, tuple(starts)), *steps[1:]]
