"""Makes a failing case smaller, for as long as it fails in the same way."""

import contextlib
import re
from dataclasses import replace

from fuzz.cases import is_argument, live_lines
from fuzz.reference import DEFINITION, NAME, Reference


def shrink(case, outcome, compare):
    """The smallest case found, and its outcome."""
    tried = set()
    while True:
        for candidate in _candidates(case):
            candidate = replace(candidate, lines=tuple(live_lines(candidate.lines, candidate.results)), programs=1)
            if candidate.lines and candidate != case and str(candidate) not in tried:
                tried.add(str(candidate))
                if (found := compare(candidate)).status == outcome.status:
                    case, outcome = candidate, found
                    break
        else:
            return case, outcome


def _candidates(case):
    """The boldest first."""
    lines, results = case.lines, case.results

    def with_line(k, *new):
        return replace(case, lines=(*lines[:k], *new, *lines[k + 1 :]))

    def renamed(smaller, old, new):
        rename = re.compile(rf"\b{old}\b").sub
        kept = dict.fromkeys(rename(new, name) for name in results)
        text = tuple(rename(new, line) for line in smaller.lines)
        return replace(smaller, lines=text, results=tuple(name for name in kept if not is_argument(name)))

    # The names of each of a case's programs have a hundred of their own.
    for hundred in dict.fromkeys(map(_hundred, lines)):
        own = [tuple(text for text in part if _hundred(text) == hundred) for part in (lines, results)]
        yield replace(case, lines=own[0], results=own[1])
    for name in case.settings:
        yield replace(case, settings={key: value for key, value in case.settings.items() if key != name})
    for k, line in enumerate(lines):
        if line.startswith("v") and (defined := DEFINITION.fullmatch(line)):
            yield replace(case, lines=lines[: k + 1], results=(defined[1],))
    for name in results:
        yield replace(case, results=tuple(other for other in results if other != name))
    values = Reference(lines).values
    for k, line in reversed(list(enumerate(lines))):
        if not (defined := DEFINITION.fullmatch(line)):
            yield with_line(k)
        elif is_argument(line):
            yield with_line(k, re.sub(r"'\w+'(, \d+\))$", r"'C'\1", line))
            yield with_line(k, re.sub(r"'(real|special|extreme)'", "'small'", line))
        else:
            name, value = defined[1], values[defined[1]]
            for operand in NAME.findall(defined[2]):
                yield renamed(with_line(k), name, operand)
            for kind in ("small", "special"):
                fresh = f"{name} = array({value.dtype.name!r}, {value.shape}, {kind!r}, 'C', 0)"
                yield renamed(with_line(k, fresh), name, f"a{name[1:]}")
    with contextlib.suppress(KeyError):
        rules = case.settings["rules"]
        for fewer in ([], rules[: len(rules) // 2], rules[len(rules) // 2 :]):
            yield replace(case, settings=case.settings | {"rules": fewer})


def _hundred(text):
    return int(NAME.search(text)[0][1:]) // 100
