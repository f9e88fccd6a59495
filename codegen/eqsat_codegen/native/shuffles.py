"""Moving lanes between vectors."""

from collections.abc import Iterable, Sequence

from eqsat_codegen.native.llvm_text import Function, Operand, lanes_and_element, vector


def shuffle(fn: Function, first: Operand, second: Operand | None, lanes: Iterable[int | None]) -> Operand:
    """The given lanes of two vectors laid end to end. None is a lane whose value does not matter."""
    picks = [f"i32 {'poison' if lane is None else lane}" for lane in lanes]
    result = vector(len(picks), lanes_and_element(first.type)[1])
    mask = f"<{len(picks)} x i32> <{', '.join(picks)}>"
    return fn.let(result, f"shufflevector {first}, {second or Operand(first.type, 'poison')}, {mask}")


def spread(fn: Function, value: Operand, lanes: int) -> Operand:
    """A vector of one lane, in every lane."""
    result = vector(lanes, lanes_and_element(value.type)[1])
    if value.name.startswith("splat"):
        return Operand(result, value.name)
    return fn.let(result, f"shufflevector {value}, {value.type} poison, <{lanes} x i32> zeroinitializer")


def as_vector(fn: Function, scalar: Operand) -> Operand:
    return fn.let(vector(1, scalar.type), f"insertelement {vector(1, scalar.type)} poison, {scalar}, i32 0")


def first_lanes(active: int, lanes: int) -> Operand:
    """A mask."""
    return Operand(vector(lanes, "i1"), f"<{', '.join(['i1 1'] * active + ['i1 0'] * (lanes - active))}>")


def joined(fn: Function, vectors: Sequence[Operand]) -> Operand:
    """A power of two of vectors, end to end."""
    if vectors[0].name.startswith("splat") and len(set(vectors)) == 1:
        return spread(fn, vectors[0], len(vectors) * lanes_and_element(vectors[0].type)[0])
    while len(vectors) > 1:
        both = range(2 * lanes_and_element(vectors[0].type)[0])
        vectors = [shuffle(fn, first, second, both) for first, second in zip(vectors[::2], vectors[1::2])]
    return vectors[0]


def _in_blocks(fn: Function, first: Operand, second: Operand | None, lanes: Sequence[int | None]) -> Operand:
    """Like `shuffle` for one block of `len(lanes)` lanes, and the same in each further block."""
    total, block = lanes_and_element(first.type)[0], len(lanes)
    places = [None if lane is None else lane // block * total + lane % block for lane in lanes]
    return shuffle(fn, first, second, (None if k is None else k + by for by in range(0, total, block) for k in places))


def picked(fn: Function, sources: Sequence[Operand], picks: Sequence[tuple[int, int]], block: int) -> Operand:
    """A vector of (source, lane) picks in each block of lanes. Any lanes after the picks repeat the first."""
    picks = [*picks, *[picks[0]] * (block - len(picks))]
    first, *others = dict.fromkeys(source for source, _ in picks)
    result, placed = sources[first], [lane if source == first else None for source, lane in picks]
    if not others:
        return result if placed == list(range(block)) else _in_blocks(fn, result, None, placed)
    for other in others:
        merged = [block + lane if source == other else was for (source, lane), was in zip(picks, placed)]
        result = _in_blocks(fn, result, sources[other], merged)
        placed = [None if lane is None else k for k, lane in enumerate(merged)]
    return result


def deinterleaved(fn: Function, vectors: Sequence[Operand], block: int) -> list[Operand]:
    """Of n blocks laid end to end, every nth lane, from each of the first n. This transposes rows of n."""
    for _ in range(len(vectors).bit_length() - 1):
        pairs = list(zip(vectors[::2], vectors[1::2]))
        vectors = [_in_blocks(fn, *pair, range(odd, 2 * block, 2)) for odd in (0, 1) for pair in pairs]
    return list(vectors)


def interleaved(fn: Function, vectors: Sequence[Operand], block: int) -> list[Operand]:
    """The inverse of `deinterleaved`."""
    half = len(vectors) // 2
    zipped = [lane + side for lane in range(block) for side in (0, block)]
    for _ in range(len(vectors).bit_length() - 1):
        pairs = list(zip(vectors[:half], vectors[half:]))
        vectors = [_in_blocks(fn, *pair, part) for pair in pairs for part in (zipped[:block], zipped[block:])]
    return list(vectors)
