"""The rewrite rules, a file for each set."""

import importlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from eqsat.egraph.rules import EgglogRule, Rule, TensorRule
from eqsat.errors import ProgramError, unknown_name

_MODULES = ("pointwise", "fold", "splat", "slice", "batch", "fuse", "algebra")


class _Sets(Mapping[str, tuple[Rule, ...]]):
    """Loads a set when it is first asked for, so that importing this package does not import egglog."""

    def __getitem__(self, name: str) -> tuple[Rule, ...]:
        if name == "default":
            return tuple(rule for module in _MODULES for rule in self[module])
        if name not in _MODULES:
            raise KeyError(name)
        return importlib.import_module(f"{__name__}.{name}").RULES

    def __iter__(self) -> Iterator[str]:
        return iter(("default", *_MODULES))

    def __len__(self) -> int:
        return len(_MODULES) + 1


SETS = _Sets()


def resolve(items: Iterable[Any]) -> tuple[Rule, ...]:
    """The rules that a list of set names, rule names, rules and egglog's own rules and rulesets stands for."""
    found: dict[str, Rule] = {}
    for position, item in enumerate(items):
        for rule in _rules_of(item, position):
            if (other := found.setdefault(rule.name, rule)) is rule:
                continue
            if is_built_in(other) == is_built_in(rule):
                raise ProgramError(f"two different rules are named {rule.name!r}")
            # The user's rule keeps its name, so that a new built-in rule can never break a program.
            ours, found[rule.name] = (other, rule) if is_built_in(other) else (rule, other)
            renamed = object.__new__(type(ours))
            vars(renamed).update(vars(ours), name=f"eqsat.{ours.name}")
            found.setdefault(renamed.name, renamed)
    return tuple(found.values())


def is_built_in(rule: Rule) -> bool:
    return rule.name.startswith("eqsat.") or any(rule is known for known in SETS["default"])


def _rules_of(item: Any, position: int) -> tuple[Rule, ...]:
    if isinstance(item, TensorRule | EgglogRule):
        return (item,)
    if isinstance(item, str):
        if item in SETS:
            return SETS[item]
        by_name = {rule.name: rule for rule in SETS["default"]}
        if item not in by_name:
            raise unknown_name("rule or rule set", item, [*SETS, *by_name])
        return (by_name[item],)
    import egglog

    if isinstance(item, egglog.Ruleset):
        declarations = item.__egg_decls__
        commands = [egglog.RewriteOrRule(declarations, declared) for declared in item.__egg_ruleset__.rules]
        name = item.ident.name if item.ident else None
        if any(isinstance(command.decl, egglog.declarations.DefaultRewriteDecl) for command in commands):
            raise ProgramError(f"the ruleset {name or position} defines a function, and eqsat takes only rules")
    elif isinstance(item, egglog.RewriteOrRule):
        commands, name = [item], getattr(item.decl, "name", None)
    else:
        raise ProgramError(f"{item!r} is not a rule: decorate a function with @eqsat.rule, or give a set's name")
    return (
        EgglogRule(
            name or f"egglog_rule_{position}", " ".join(str(commands[0]).split()) if commands else "", lambda: commands
        ),
    )
