"""A case is a program and the settings to compile it with. A seed makes one."""

import contextlib
import random
import re
from dataclasses import dataclass, field

import numpy as np

from eqsat_rules import SETS
from fuzz import idioms, ir_moves, numpy_moves
from fuzz.drafts import REJECTIONS, Draft
from fuzz.reference import DEFINITION, NAME

MLIR_FORMS = ("stablehlo", "linalg", "linalg-map", "flow")
_NUMPY = numpy_moves.MOVES | idioms.MOVES
_WITH_IR = _NUMPY | ir_moves.MOVES


@dataclass(frozen=True)
class Case:
    lines: tuple[str, ...]  # as `reference` describes them, without the last
    results: tuple[str, ...]
    settings: dict = field(default_factory=dict)  # the keywords of `optimize`, and those of `comparison.compare`
    programs: int = 1  # how many independent programs the lines hold

    @classmethod
    def parse(cls, text, **settings):
        *lines, last = (line.strip() for line in text.strip().splitlines())
        return cls(tuple(lines), tuple(NAME.findall(last)), settings)

    def __str__(self):
        """A statement to paste into test_regressions.py."""
        text = "".join(f"    {line}\n" for line in (*self.lines, f"return {', '.join(self.results)}".strip()))
        return f'check("""\n{text}"""{"".join(f", {name}={value!r}" for name, value in self.settings.items())})'


def random_case(seed, programs=1):
    """Several programs make one case to share the fixed costs of a compilation. They have no value in common."""
    rng = random.Random(seed)  # apart from that of the settings, so that a new rule changes no program
    settings, lines, results = _random_settings(random.Random(f"settings {seed}")), [], []
    if settings.get("extractor") == "ilp":  # it would spend its whole time limit on a large graph
        settings["extractor"] = "ilp" if programs == 1 else "greedy"
        settings["limits"] = settings.get("limits", {}) | {"seconds": 1}
    for k in range(programs):
        more_lines, more_results = _random_program(rng, 100 * k, "caches" in settings, is_short=programs > 1)
        lines += more_lines
        results += more_results
    return Case(tuple(lines), tuple(results), settings, programs)


def _random_program(rng, first_number, is_large, is_short):
    """It has at least one op whose result is returned or written to an argument."""
    while True:
        draft = Draft(rng, first_number, is_large)
        moves = _WITH_IR if draft.chance(0.3) else _NUMPY
        if draft.chance(0.4):  # a few moves meet each other far more often than in the whole mix
            moves = dict.fromkeys(rng.choices(list(moves), list(moves.values()), k=4), 1)
        elif is_large and not is_short and draft.chance(0.7):
            moves = numpy_moves.SCHEDULED
            draft.values, draft.extents[0] = "small", draft.pick([31, 48, 70, 131])
        if is_short:  # one call into Python would keep all the programs of a case from the fenced run
            moves = {move: weight for move, weight in moves.items() if move is not numpy_moves.call} or _NUMPY
        draft.argument()
        wanted = draft.pick([1, 2, 2, 3, 3, 4]) if is_short else draft.pick([2, 3, 4, 5, 6, 8, 12])
        for move in rng.choices(list(moves), list(moves.values()), k=4 * wanted):
            wanted -= _play(draft, move)
            if not wanted or draft.number > first_number + 80:
                break
        results = [draft.pool[-1], *(x for x in draft.loose if draft.chance(0.5))]
        results += [x for x in draft.pool if draft.chance(0.02 if is_short else 0.08)]
        # A view would be returned as a view, and no kernel would read through it.
        if isinstance(results[0].data, np.ndarray) and results[0].data.base is not None and draft.chance(0.9):
            results[0] = draft.let(f"{results[0]}.copy()")
        names = [str(x) for x in dict.fromkeys(results) if x.startswith("v")]
        lines = live_lines(draft.lines, names)
        if sum(not is_argument(line) for line in lines) >= 2:
            return lines, names


def _play(draft, move):
    pool, loose = list(draft.pool), len(draft.loose)
    try:
        move(draft, draft.operand())
    except REJECTIONS:
        draft.pool = pool
        return False
    if len(draft.loose) > loose:
        with contextlib.suppress(*REJECTIONS):
            draft.let(f"np.floor({draft.loose[-1]}.real * 4 + 0.3)", "snap")
    return True


def is_argument(line):
    return bool(re.fullmatch(r"a\d+( = array.*)?", line))


def live_lines(lines, results):
    """Every write stays, since it may reach a result or an argument through an alias."""
    needed, kept = set(results), []
    for line in reversed(lines):
        if not (defined := DEFINITION.fullmatch(line)) or defined[1] in needed:
            needed.update(NAME.findall(line))
            kept.append(line)
    return kept[::-1]


def _random_settings(rng):
    def sometimes(probability, **choices):
        return {name: rng.choice(options) for name, options in choices.items()} if rng.random() < probability else {}

    share, first = rng.choice([0.5, 0.8, 0.95]), rng.choice([256, 2048, 8192])
    some_rules = [rule.name for rule in SETS["default"] if rng.random() < share]
    some_sets = [name for name in SETS if name != "default" and rng.random() < 0.6]
    caches = [(first, first * 4, first * 64), (first, first * 16, first * 64)]
    return {
        **sometimes(0.2, rules=[some_rules, some_rules, some_sets, some_sets, []]),
        **sometimes(0.08, limits=[{"iterations": rng.randint(0, 6)}, {"nodes": rng.randint(1, 300)}]),
        **sometimes(0.15, extractor=["tree", "tree", "greedy", "greedy", "ilp"]),
        **sometimes(0.5, caches=caches, threads=[1, 1, 2, 3]),
        **sometimes(0.2, cpu=["haswell", "haswell", "x86-64"]),
        **sometimes(0.25, vector_bytes=[32, 64, 64]),
        **sometimes(0.25, form=["numpy"] * 4 + list(MLIR_FORMS)),
        **sometimes(0.5, fence=["start"]),
    }
