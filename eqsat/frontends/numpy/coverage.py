"""The tables of docs/numpy.md, from the registries. `python -m eqsat.frontends.numpy.coverage` prints them."""

import collections
from collections.abc import Iterable

import numpy as np

from eqsat.frontends.numpy import introspection, opaque, special_functions
from eqsat.frontends.numpy.traced import COMPILED, METHODS, PROPERTIES, name_of


def _table(heading: str, rows: dict[str, Iterable[str]]) -> str:
    cells = {
        group: ", ".join(f"`{name}`" for name in sorted(set(names), key=str.lower)) for group, names in rows.items()
    }
    lines = [f"| {group} | {names} |" for group, names in cells.items()]
    return "\n".join([f"### {heading}", "", "| Where | Names |", "|---|---|", *lines])


def tables() -> str:
    compiled = collections.defaultdict(list)
    for function in COMPILED:
        module, _, name = name_of(function).rpartition(".")
        if function is divmod:
            continue
        if isinstance(function, np.ufunc):
            compiled["`numpy` ufuncs"].append(name)
        elif function in introspection.ANSWERED:
            compiled["Answered while tracing"].append(name)
        elif getattr(np, name, None) is function:
            compiled["`numpy`"].append(name)
        elif module in ("math", "builtins") or module.startswith("np."):
            compiled[f"`{module.replace('np.', 'numpy.')}`"].append(name)
    compiled["`numpy`"] += ["c_", "mgrid", "ogrid", "r_"]
    compiled["`ndarray`"] = [*METHODS, *PROPERTIES, "real", "imag"]
    compiled["`scipy.special`"] = list(special_functions.SPECIAL)
    compiled["`scipy.stats.norm`"] = list(special_functions.NORMAL)

    def listed(table: dict[str, str]) -> dict[str, Iterable[str]]:
        return {f"`{module}`": names.split() for module, names in table.items()}

    return "\n\n".join(
        [
            _table("Compiled", dict(sorted(compiled.items()))),
            _table("Called as they are", listed(opaque.CALLED)),
            _table("Only on values that depend on no argument", listed(opaque.STATIC_ONLY)),
        ]
    )


if __name__ == "__main__":
    print(tables())
