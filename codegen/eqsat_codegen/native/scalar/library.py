"""Calls to the C math library, a lane at a time and out of line, for rare inputs and rare functions."""

from collections.abc import Sequence

from eqsat_codegen.native.llvm_text import Function, Operand, i64
from eqsat_codegen.native.scalar.vectors import Vec, splat

_UNLIKELY = '!prof !{!"branch_weights", i32 1, i32 100000}'


def call_library(name: str, *args: Vec, results: int = 1, extended: bool = False) -> list[Vec]:
    """A double-precision function on every lane. A complex operand is two of `args`, and a complex result two.

    `extended` calls the function's long double version, on x86-64 alone.
    """
    return _call(name, Vec(args[0].fn, splat(True, args[0].lanes, "i1")), [args[0]] * results, args, extended)


def repaired(usual: Sequence[Vec], rare: Vec, name: str, *args: Vec) -> list[Vec]:
    """`usual`, but with the library's result in the `rare` lanes. It costs a test and a branch if there are none."""
    fn = rare.fn
    slow, after = fn.fresh("rare"), fn.fresh("usual")
    fn.do(f"br {rare.any()}, label %{slow}, label %{after}, {_UNLIKELY}")
    before = fn.block
    fn.start_block(slow)
    mended = _call(name, rare, usual, args)
    fn.do(f"br label %{after}")
    fn.start_block(after)
    return [
        old.emit(f"phi {old.operand.type} [{old.operand.name}, %{before}], [{new.operand.name}, %{slow}]")
        for old, new in zip(usual, mended)
    ]


def _call(name: str, mask: Vec, results: Sequence[Vec], args: Sequence[Vec], extended: bool = False) -> list[Vec]:
    """The vectors travel through one stack slot: first the results, then the operands."""
    fn, model = mask.fn, args[0]
    name, working = (f"{name}l", "x86_fp80") if extended else (name, "double")
    symbol = f"lanes.{name}.{model.element}.{model.lanes}"
    fn.module.define(symbol, lambda: _lane_loop(fn, symbol, name, working, model, len(results), len(args)))
    slot = fn.alloca(f"[{len(results) + len(args)} x {model.operand.type}]")
    places = [
        fn.let("ptr", f"getelementptr {model.operand.type}, {slot}, i64 {k}") for k in range(len(results) + len(args))
    ]
    for place, x in zip(places, (*results, *args)):
        fn.do(f"store {x.operand}, {place}, align 4")
    packed = fn.let(f"i{mask.lanes}", f"bitcast {mask.operand} to i{mask.lanes}")
    fn.call("void", symbol, slot, packed if mask.lanes == 64 else fn.let("i64", f"zext {packed} to i64"))
    return [model.emit(f"load {model.operand.type}, {place}, align 4") for place in places[: len(results)]]


def _lane_loop(caller: Function, symbol: str, name: str, working: str, model: Vec, results: int, arity: int) -> str:
    fn = Function(caller.module, symbol, ["ptr", "i64"])
    slot, mask = fn.params

    def converted(opcode: str, x: Operand, type_: str) -> Operand:
        return x if x.type == type_ else fn.let(type_, f"{opcode} {x} to {type_}")

    def one_lane(lane: Operand, _: list[Operand]) -> None:
        with fn.when(fn.let("i1", f"trunc {fn.binary('lshr', mask, lane)} to i1")):
            row = f"[{model.lanes} x {model.element}]"
            places = [fn.let("ptr", f"getelementptr {row}, {slot}, i64 {k}, {lane}") for k in range(results + arity)]
            args = [fn.let(model.element, f"load {model.element}, {place}") for place in places[results:]]
            args = [converted("fpext", x, working) for x in args]
            # The x86-64 and AArch64 conventions pass and return a complex double as they do a pair of doubles.
            returned = fn.call(working if results == 1 else "{double, double}", name, *args)
            for k, place in enumerate(places[:results]):
                part = returned if results == 1 else fn.let("double", f"extractvalue {returned}, {k}")
                fn.do(f"store {converted('fptrunc', part, model.element)}, {place}")

    fn.loop(i64(0), i64(model.lanes), 1, one_lane)
    return fn.finish(linkage="internal", attributes='nounwind noinline "no-builtins"')
