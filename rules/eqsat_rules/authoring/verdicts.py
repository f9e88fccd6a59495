"""What verification finds."""

import re
import textwrap
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from eqsat.ir.nodes import Node, Program
from eqsat_codegen import numpy_source
from eqsat_codegen.numpy_text import array_code, dtype_code, literal
from eqsat_rules.authoring import source
from eqsat_rules.authoring.comparison import Outcome
from eqsat_rules.authoring.definition import Definition, Instance

_SPELLED_ELEMENTS = 4096


@dataclass(frozen=True, repr=False)
class Counterexample:
    """`str` of it is a script that shows the difference with NumPy alone."""

    reason: str
    inputs: dict[str, Any]  # by variable
    expected: np.ndarray | None  # the pattern's value
    got: np.ndarray | None  # the replacement's, or None if it raises
    code: str

    def __str__(self) -> str:
        return self.code

    __repr__ = __str__


@dataclass(frozen=True, repr=False)
class Verdict:
    rule: str
    counterexample: Counterexample | None = None
    cases: int = 0  # assignments of types to the variables, or programs
    exhausted: list[str] = field(default_factory=list)  # the dtypes at which every value was tried
    sampled: list[str] = field(default_factory=list)
    standard: str = "exact"

    @property
    def ok(self) -> bool:
        """No counterexample was found. A rule that no case exercised is not ok either."""
        return self.counterexample is None and self.cases > 0

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        if self.counterexample is not None:
            passed = ", ".join(self.exhausted + self.sampled)
            hint = "\n".join(_heading(f"Before this, it passed at {passed}. `dtypes=` and `when=` narrow a rule."))
            return f"{self.rule} is unsound:\n\n{self.counterexample}" + f"\n\n{hint}" * bool(passed)
        if not self.cases:
            return f"{self.rule} is unchecked: no case that was tried matches it and passes its guards"
        groups = (("exhausted", self.exhausted), ("sampled", self.sampled))
        lines = [f"{title}: {', '.join(names)}" for title, names in groups if names]
        wrapped = [textwrap.fill(line, 100, initial_indent="  ", subsequent_indent="    ") for line in lines]
        return "\n".join([f"{self.rule} passes ({self.standard}): no counterexample in {self.cases} cases", *wrapped])

    __repr__ = __str__


def value_code(value: Any) -> str:
    if isinstance(value, np.generic):
        return literal(value, value.dtype).code
    if not isinstance(value, np.ndarray):
        return repr(value)
    if value.size > 4 and (not any(value.strides) or value.tobytes() == value.flat[0].tobytes() * value.size):
        return f"np.full({value.shape}, {value_code(value.flat[0])})"
    if value.size > _SPELLED_ELEMENTS:
        return (
            f"np.frombuffer(bytes.fromhex({value.tobytes().hex()!r}), {dtype_code(value.dtype)}).reshape{value.shape}"
        )
    return array_code(value)


def script(definition: Definition, instance: Instance, inputs: dict[str, Any], reason: str) -> str:
    """In the rule's own words if they stand alone, and otherwise as its sides were traced."""
    lines = [f"{name} = {value_code(value)}" for name, value in inputs.items()]
    written, builds = source.written(definition.function), isinstance(instance.replacement, Node)
    if written is not None and written.is_self_contained and (builds or not written.steps):
        lines += written.steps
        pattern, replacement = written.sides[::-1] if definition.backwards else written.sides
        lines.append(f"pattern = {pattern}")
        if not builds:
            lines += [
                "try:",
                f"    replacement = {replacement}",
                "except Exception as error:",
                "    replacement = error",
            ]
        else:
            lines.append(f"replacement = {replacement}")
    elif isinstance(instance.replacement, Node):
        both = Program(tuple(instance.params.values()), (instance.pattern, instance.replacement))
        return program_script(both, lines, [definition.variables[number].name for number in instance.params], reason)
    else:
        lines.append(f"pattern, replacement = {definition.name}.function({', '.join(inputs)})  # raises")
    imports = ["import ml_dtypes"] * any("ml_dtypes." in line for line in lines) + ["import numpy as np", ""]
    return "\n".join([*_heading(reason), *imports, *lines, _SHOW])


def program_script(both: Program, inputs: list[str], names: list[str], reason: str) -> str:
    module, call = numpy_source.emit(both), f"pattern, replacement = main({', '.join(names)})"
    imports = ["import ml_dtypes"] * ("import ml_dtypes" not in module and any("ml_dtypes." in x for x in inputs))
    return "\n".join([*_heading(reason), *imports, module, "", *inputs, call, _SHOW])


def _heading(reason: str) -> list[str]:
    # Python would read "coding:" in the first two lines as the name of an encoding.
    return [numpy_source.comment(line) for line in textwrap.wrap(re.sub(r"coding[:=]", "coding", reason), 100)]


_SHOW = 'print(f"{pattern = }\\n{replacement = }")'


def difference(outcome: Outcome) -> str:
    first = tuple(np.argwhere(outcome.wrong)[0].tolist())
    where = f" at {list(first)}" * (outcome.wrong.size > 1)
    tie = " (the sign of a tie between 0.0 and -0.0 is unspecified)" * outcome.by_tie
    verb = "may give " * outcome.by_tie
    return (
        f"the pattern gives {outcome.expected[first]!s}{where}, and the replacement {verb}{outcome.got[first]!s}{tie}"
    )
