"""One egglog e-graph, driven in bulk through its bindings: rows go in by file and come out by `freeze`."""

import collections
import contextlib
import dataclasses
import functools
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from typing import Any

import egglog
from egglog import bindings

from eqsat.egraph import language
from eqsat.egraph.rules import EgglogRule
from eqsat.errors import UnsupportedError
from eqsat.report import RuleActivity

_PLAIN_RULES = (egglog.declarations.RuleDecl, egglog.declarations.RewriteDecl, egglog.declarations.BiRewriteDecl)
_NAMED = {"Tensor": "Named", "Element": "NamedElement"}
_SETUP = """
(relation asked (i64 i64))
(ruleset ask) (rule ((Load t at) (= t (Named name))) ((asked name at)) :ruleset ask)
(ruleset forget) (rule ((asked name at)) ((delete (asked name at))) :ruleset forget)
(ruleset load) (ruleset rewrite) (ruleset lower)
"""


class _Recorder:
    """Takes the place of the e-graph under egglog's Python layer, which is slow, to keep the commands it would run."""

    def __init__(self) -> None:
        self.commands: list[Any] = []

    def run_program(self, *commands: Any, **_: Any) -> list[Any]:
        self.commands += commands
        return []


def _translator() -> tuple[Any, _Recorder]:
    graph: Any = egglog.EGraph()
    recorder = graph._state.egraph = _Recorder()
    for declared in (*language.CONSTRUCTORS, *language.RELATIONS):
        graph._callable_to_egg(declared)
    return graph, recorder


@functools.cache
def _language() -> tuple[list[Any], dict[str, tuple[list[str], str | None]]]:
    """The declarations, and for each table the sorts of its inputs and of its output."""
    commands = _translator()[1].commands

    def short(sort: str) -> str:
        return sort.rpartition(".")[2]

    tables: dict[str, tuple[list[str], str | None]] = {}
    for command in commands:
        if isinstance(command, bindings.Constructor):
            tables[command.name] = (list(map(short, command.schema.input)), short(command.schema.output))
        elif isinstance(command, bindings.Relation):
            tables[command.name] = (list(map(short, command.inputs)), None)
    return commands, tables


@functools.lru_cache(maxsize=64)
def _translated(rules: tuple[EgglogRule, ...]) -> list[Any]:
    graph, recorder = _translator()
    recorder.commands.clear()
    for rule in rules:
        for number, command in enumerate(rule.commands()):
            if not isinstance(command.decl, _PLAIN_RULES) or _removes_nodes(command.decl):
                raise UnsupportedError(f"{rule.name}: an egglog rule may only add nodes, facts and equalities")
            graph._add_decls(command)
            declaration = command.decl
            if isinstance(declaration, egglog.declarations.RuleDecl):
                declaration = dataclasses.replace(declaration, name=None)
            translated = graph._state.command_to_egg(declaration, egglog.declarations.Ident(""))
            for k, (head, body) in enumerate(_as_rules(translated)):
                ruleset = "lower" if rule.on_elements else "rewrite"
                named = bindings.Rule(bindings.PanicSpan(), head, body, f"{rule.name}#{number}.{k}", ruleset)
                recorder.commands.append(bindings.RuleCommand(named))
    return recorder.commands


def _removes_nodes(declaration: Any) -> bool:
    changes = (isinstance(action, egglog.declarations.ChangeDecl) for action in getattr(declaration, "head", ()))
    return getattr(declaration, "subsume", False) or any(changes)


def _as_rules(command: Any) -> list[tuple[list[Any], list[Any]]]:
    """A rule or a rewrite as (actions, facts), so that each can carry its author's name."""
    if isinstance(command, bindings.RuleCommand):
        return [(command.rule.head, command.rule.body)]
    rewrite, span = command.rewrite, command.rewrite.span
    ways = [(rewrite.lhs, rewrite.rhs), (rewrite.rhs, rewrite.lhs)][
        : 1 + isinstance(command, bindings.BiRewriteCommand)
    ]
    matched = bindings.Var(span, "matched-class")
    return [
        ([bindings.Union(span, matched, to)], [bindings.Eq(span, matched, at), *rewrite.conditions]) for at, to in ways
    ]


def _loader(table: str) -> str:
    """A relation of plain rows, and the rule that turns each into a node or a fact. Classes are given by name."""
    if table == "union":
        inputs, output = ["Tensor", "Tensor"], None
    else:
        inputs, output = _language()[1][table]
    sorts = [*inputs, output] if output else inputs
    columns = [f"x{k}" for k in range(len(sorts))]
    terms = [f"({_NAMED[sort]} {x})" if sort in _NAMED else x for x, sort in zip(columns, sorts)]
    action = f"({table} {' '.join(terms[: len(inputs)])})"
    plain = " ".join("i64" if sort in _NAMED else sort for sort in sorts)
    action = f"(union {terms[-1]} {action})" if output else action
    return f"(relation {table}-row ({plain})) (rule (({table}-row {' '.join(columns)})) ({action}) :ruleset load)"


@contextlib.contextmanager
def _file_of(text: str) -> Iterator[str]:
    """The path of a file with this text. It is in memory where possible, so that a full disk stops no compilation."""
    in_memory = hasattr(os, "memfd_create") and os.path.isdir("/proc/self/fd")
    with open(os.memfd_create("eqsat-rows"), "wb") if in_memory else tempfile.NamedTemporaryFile() as file:
        file.write(text.encode())
        file.flush()
        yield f"/proc/self/fd/{file.fileno()}" if in_memory else file.name


class Database:
    def __init__(self, rules: Sequence[EgglogRule], activity: dict[str, RuleActivity]) -> None:
        commands = _translated(tuple(rules))
        self._egraph = bindings.EGraph()
        self._activity = activity
        self._pending: dict[str, list[tuple[Any, ...]]] = collections.defaultdict(list)
        self._loadable: set[str] = set()
        self._egraph.run_program(*_language()[0])
        self._run(_SETUP)
        self._egraph.run_program(*commands)

    def close(self) -> None:
        """Free the e-graph now, on its own thread, although a traceback may keep this object."""
        del self._egraph

    def _run(self, text: str) -> list[Any]:
        return self._egraph.run_program(*self._egraph.parse_program(text))

    def add(self, table: str, *row: int | str) -> None:
        """Queue a fact, a "union" of two tensors, or a node followed by the name of its class."""
        self._pending[table].append(row)

    def flush(self) -> bool:
        """Insert what is queued, and say whether there was any."""
        for table, rows in self._pending.items():
            if table not in self._loadable:
                self._loadable.add(table)
                self._run(_loader(table))
            with _file_of("".join("\t".join(map(str, row)) + "\n" for row in rows)) as path:
                self._egraph.run_program(bindings.Input(bindings.PanicSpan(), f"{table}-row", path))
        if not self._pending:
            return False
        self._pending.clear()
        self._run("(run load 1)")
        return True

    def step(self, ruleset: str) -> bool:
        """One iteration of "rewrite" or "lower". Says whether it changed the graph."""
        report = self._run(f"(run {ruleset} 1)")[0].report
        times = report.search_and_apply_time_per_rule
        for name, matches in report.num_matches_per_rule.items():
            activity = self._activity[name.rpartition("#")[0]]
            activity.matches += matches
            activity.seconds += times[name].total_seconds()
        return report.updated

    def new_loads(self) -> list[tuple[int, int]]:
        """The (tensor name, map) of the loads that have appeared since the last call."""
        printed = self._run(f"(run ask 1) (print-function asked {1 << 40}) (run forget 1)")[1]
        return sorted({(int(name), int(at)) for name, at in re.findall(r"\(asked (\d+) (\d+)\)", str(printed))})

    def size(self) -> int:
        constructors = {name for name, (_, output) in _language()[1].items() if output} - {*_NAMED.values(), "Pair"}
        return sum(rows for name, rows in self._run("(print-size)")[0].sizes if name in constructors)

    def read(self) -> dict[str, list[tuple[Any, ...]]]:
        """The nodes of each constructor, as their inputs and then their class. Classes are numbered afresh."""
        functions = self._egraph.freeze().functions
        classes: dict[Any, int] = collections.defaultdict(lambda: len(classes))
        decoders = {"i64": self._egraph.value_to_i64, "String": self._egraph.value_to_string}
        found = {}
        for table, (inputs, output) in _language()[1].items():
            if output:
                decode = [decoders.get(sort, classes.__getitem__) for sort in inputs]
                rows = functions[table].rows
                found[table] = [(*[f(x) for f, x in zip(decode, row.inputs)], classes[row.output]) for row in rows]
        return found
