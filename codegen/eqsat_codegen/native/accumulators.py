"""The running state of one reduction: how it starts, takes in a term, merges with another and ends."""

from eqsat.ir.index import Index, combine, variable
from eqsat.ir.scalar_ops import ARG_REDUCTIONS, neutral_element
from eqsat.ir.types import BOOL, I32, I64, DType, row_major, to_bits
from eqsat_codegen.native import scalar
from eqsat_codegen.native.scalar import Value
from eqsat_codegen.native.shuffles import first_lanes, shuffle
from eqsat_codegen.native.tiles import Nest, Point, Tile
from eqsat_codegen.schedule.pieces import displaces

State = tuple[Value, ...]  # the value so far; for an argmax or argmin, its position too


class Accumulator:
    def __init__(self, nest: Nest, number: int, lanes: int, factors: tuple[int, ...] | None) -> None:
        """`factors` are the steps whose product is the term, where it is to be fused with the sum."""
        self.fn, self.step, self.lanes, self.factors = nest.fn, nest.body[number], lanes, factors
        self.finds = self.step.op in ARG_REDUCTIONS
        self.dtype = nest.body[self.step.args[0]].dtype
        extents = tuple(var.extent for var in self.step.loops)
        self._position: Index = combine(zip((variable(*var) for var in self.step.loops), row_major(extents)))
        self._position_dtype = I32 if self._position.bounds[1] < 1 << 30 and self.dtype.itemsize <= 4 else I64

    def _apply(self, op: str, dtype: DType, *args: Value) -> Value:
        return scalar.apply(self.fn, op, dtype, args)

    def _chosen(self, condition: Value, if_true: State, if_false: State) -> State:
        return tuple(self._apply("select", a.dtype, condition, a, b) for a, b in zip(if_true, if_false))

    def start(self) -> State:
        neutral = neutral_element(ARG_REDUCTIONS.get(self.step.op, self.step.op), self.dtype)
        value = scalar.constant(self.dtype, to_bits(neutral, self.dtype), self.lanes)
        position = scalar.constant(self._position_dtype, to_bits(0, self._position_dtype), self.lanes)
        return (value, position) if self.finds else (value,)

    def taken_in(self, state: State, tile: Tile, point: Point, active: int) -> State:
        new: State
        if self.factors:
            left, right = (tile.value(factor, point, self.lanes) for factor in self.factors)
            new = (scalar.multiply_add(self.fn, left, right, state[0]),)
        elif self.finds:
            term, position = (
                tile.value(self.step.args[0], point, self.lanes),
                tile.position(self._position, point, self.lanes),
            )
            if self._position_dtype != I64:
                position = self._apply("cast", self._position_dtype, position)
            new = self._chosen(displaces(self.step.op, term, state[0], self._apply), (term, position), state)
        else:
            new = self.merged(state, (tile.value(self.step.args[0], point, self.lanes),))
        return (
            new if active == self.lanes else self._chosen(Value(BOOL, (first_lanes(active, self.lanes),)), new, state)
        )

    def merged(self, first: State, second: State) -> State:
        if not self.finds:
            return (self._apply(self.step.op, self.dtype, first[0], second[0]),)
        second_is_earlier = self._apply("lt", BOOL, second[1], first[1])
        early, late = self._chosen(second_is_earlier, second, first), self._chosen(second_is_earlier, first, second)
        return self._chosen(displaces(self.step.op, late[0], early[0], self._apply), late, early)

    def result(self, states: list[State], across_lanes: bool) -> Value:
        while len(states) > 1:
            states = [self.merged(*pair) for pair in zip(states[::2], states[1::2])] + states[len(states) // 2 * 2 :]
        (state,) = states
        while across_lanes and (half := state[0].lanes // 2):
            halves = [
                tuple(Value(v.dtype, tuple(shuffle(self.fn, part, None, lanes) for part in v.parts)) for v in state)
                for lanes in (range(half), range(half, 2 * half))
            ]
            state = self.merged(*halves)
        return self._apply("cast", I64, state[1]) if self.finds and state[1].dtype != I64 else state[-1]
