"""Bounds on the work that one compilation may do."""

from dataclasses import dataclass, fields

from eqsat.errors import ProgramError

MAX_RANK = 64
MAX_NESTING = 64
MAX_CONSTANT_BYTES = 1 << 34
MAX_BRACKETS = 1000
MAX_AFFINE_CHARACTERS = 10_000
MAX_ALIAS_CHARACTERS = 1 << 26


@dataclass(frozen=True)
class Limits:
    """Saturation stops at `nodes`, `iterations` or `seconds` and keeps what it has. Past `ops` is a LimitError."""

    nodes: int = 1_000_000
    iterations: int = 200
    seconds: float = 30.0
    ops: int = 100_000

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if not isinstance(value, int | float) or not value >= 0:
                raise ProgramError(f"the limit {field.name!r} must be a number that is not negative, not {value!r}")
