"""What the source text of a rule or a guard says, where Python still has it."""

import ast
import builtins
import functools
import linecache
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Written(NamedTuple):
    """A function whose only `return` is its last statement, and gives two expressions."""

    steps: tuple[str, ...]
    sides: tuple[str, str]
    is_self_contained: bool  # it needs no name but `np` and Python's own


@functools.lru_cache(16)
def _functions(text: str) -> list[ast.FunctionDef | ast.Lambda]:
    try:
        return [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.FunctionDef | ast.Lambda)]
    except SyntaxError:  # the file has changed since it ran
        return []


def _text(function: Callable[..., Any]) -> str:
    return "".join(linecache.getlines(function.__code__.co_filename, function.__globals__))


def _spelled(function: Callable[..., Any], expression: ast.expr) -> str:
    """As its author wrote it, if that is one line."""
    is_one_line = expression.lineno == expression.end_lineno
    return (is_one_line and ast.get_source_segment(_text(function), expression)) or ast.unparse(expression)


def _syntax(function: Callable[..., Any]) -> Any:
    code = function.__code__
    found = [
        node
        for node in _functions(_text(function))
        if getattr(node, "name", "<lambda>") == code.co_name
        and min(part.lineno for part in (node, *getattr(node, "decorator_list", ()))) == code.co_firstlineno
    ]
    return found[0] if len(found) == 1 else None


def written(function: Callable[..., Any]) -> Written | None:
    syntax = _syntax(function)
    if syntax is None:
        return None
    body = [ast.Return(syntax.body)] if isinstance(syntax, ast.Lambda) else syntax.body
    *steps, last = body[bool(function.__doc__) :] or [ast.Pass()]
    inner = [node for statement in body for node in ast.walk(statement)]
    if not isinstance(last, ast.Return) or sum(isinstance(node, ast.Return) for node in inner) > 1:
        return None
    if not isinstance(last.value, ast.Tuple) or len(last.value.elts) != 2:
        return None
    names = [node for node in inner if isinstance(node, ast.Name)]
    own = {*function.__code__.co_varnames, *function.__code__.co_cellvars}
    own |= {name.id for name in names if isinstance(name.ctx, ast.Store)}
    own |= vars(builtins).keys() - function.__globals__.keys() - set(function.__code__.co_freevars)
    is_alone = all(name.id in own or (name.id == "np" and function.__globals__.get("np") is np) for name in names)
    pattern, replacement = (_spelled(function, side) for side in last.value.elts)
    return Written(tuple(map(ast.unparse, steps)), (pattern, replacement), is_alone)


def guard_name(guard: Callable[..., Any]) -> str:
    """A function's name, or a lambda's expression."""
    syntax = _syntax(guard) if guard.__name__ == "<lambda>" else None
    return guard.__name__ if syntax is None else ast.unparse(syntax.body)


def last_line(function: Callable[..., Any]) -> int:
    """The line at which a rule's function returns."""
    return [line for _, _, line in function.__code__.co_lines() if line][-1]


def integers_in(function: Callable[..., Any]) -> set[int]:
    """The integers that a function spells out or names, which may be the extents that it is about."""
    code = function.__code__
    values = [*code.co_consts, *(function.__globals__.get(name) for name in code.co_names)]
    values += [cell.cell_contents for cell in function.__closure__ or ()]
    values += [item for value in values if type(value) is tuple for item in value]
    return {abs(value) for value in values if type(value) is int}
