"""The extractors by name."""

from __future__ import annotations

import pkgutil

from eqsat.errors import ProgramError, unknown_name
from eqsat_extract.problem import Extractor

EXTRACTORS = {
    "tree": "eqsat_extract.tree:Tree",
    "greedy": "eqsat_extract.greedy:Greedy",
    "search": "eqsat_extract.search:Search",
    "ilp": "eqsat_extract.ilp:Ilp",
}


def resolve_extractor(choice: str | Extractor | type[Extractor]) -> Extractor:
    """The extractor for a name, for a class that takes no arguments, or for an object that already is one."""
    if isinstance(choice, str) and choice not in EXTRACTORS:
        raise unknown_name("extractor", choice, EXTRACTORS)
    found = pkgutil.resolve_name(EXTRACTORS[choice]) if isinstance(choice, str) else choice
    if not callable(getattr(found, "extract", None)):
        raise ProgramError(
            f"an extractor is one of {', '.join(EXTRACTORS)}, or has a method extract(problem, seconds); got {choice!r}"
        )
    extractor: Extractor = found() if isinstance(found, type) else found
    return extractor
