"""A sweep file: the keywords of `sweep`, in TOML."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from eqsat.api import optimize
from eqsat.errors import ProgramError, unknown_name
from eqsat.experiments.results import read_text
from eqsat.experiments.sweeps import check_seconds
from eqsat_extract.suite import SUITE
from eqsat_rules.authoring.rule_files import defined_in, rules_in, run_file

AXES = ("programs", "rules", "costs", "extractors")
_SETTINGS: dict[str, tuple[Any, str]] = {
    "fast_math": (bool, "true or false"),
    "seconds": (int | float, "a number"),
    "limits": (dict, "a table"),
}


def read_sweep_file(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The keywords for `sweep`. The files that it names are relative to it, and the Python ones are run."""
    try:
        document = tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ProgramError(f"{os.fspath(path)}: invalid TOML: {error}") from None
    reader, keywords = AxisReader(Path(path).parent), {}
    for key, value in document.items():
        try:
            keywords[key] = reader.axis(key, value) if key in AXES else _setting(key, value)
        except ProgramError as error:
            raise ProgramError(f"{os.fspath(path)}, key {key!r}: {error}") from error
    return keywords


def _setting(key: str, value: Any) -> Any:
    if key not in _SETTINGS:
        raise unknown_name("key", key, [*AXES, *_SETTINGS])
    type_, description = _SETTINGS[key]
    if not isinstance(value, type_):
        raise ProgramError(f"it must be {description}, not {value!r}")
    if key == "limits":
        optimize(limits=value)
    elif key == "seconds":
        check_seconds(value)
    return value


class AxisReader:
    """Turns the words of an axis into a dict from labels to values."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._variables = folder, dict[str, dict[str, Any]]()

    def axis(self, key: str, words: Any) -> dict[str, Any]:
        words = [words] if isinstance(words, str) else words
        if key == "rules" and isinstance(words, list):
            words = ["+".join(x) if isinstance(x, list) and all(isinstance(y, str) for y in x) else x for x in words]
        if not isinstance(words, list) or not words or not all(isinstance(word, str) for word in words):
            raise ProgramError(f"it must be a list of one or more strings, not {words!r}")
        values: dict[str, Any] = {}
        for word in map(str.strip, words):
            if key == "programs":
                found = self._programs(word)
            elif key == "rules":
                found = {word or "none": self._rules(word)}
            elif word.lower().endswith(".py"):
                raise ProgramError(f"name one of the file's variables, as in {word}:NAME")
            else:
                found = {word: self._named(word) if ":" in word else word}
            for label, value in found.items():
                if label in values:
                    raise ProgramError(f"{label!r} is there twice")
                if key != "programs":
                    optimize(**{"rules" if key == "rules" else key.removesuffix("s"): value})  # checks the names
            values |= found
        return values

    def _programs(self, word: str) -> Mapping[str, Any]:
        if word == "suite":
            return SUITE
        if word.lower().endswith((".mlir", ".mlirbc")):
            return {word: self._existing(word)}
        if word.lower().endswith(".py"):
            if not isinstance(programs := self._named(f"{word}:PROGRAMS"), Mapping):
                raise ProgramError(f"PROGRAMS in {word} must be a dict from labels to (function, *examples)")
            return programs
        if word not in SUITE:
            raise unknown_name("program", word, ["suite", *SUITE])
        return {word: SUITE[word]}

    def _rules(self, word: str) -> list[Any]:
        parts = [part.strip() for part in word.split("+") if part.strip() not in ("", "none")]
        return [x for p in parts for x in (rules_in(str(self._existing(p))) if p.lower().endswith(".py") else [p])]

    def _named(self, word: str) -> Any:
        file, _, name = word.rpartition(":")
        if file not in self._variables:
            self._variables[file] = run_file(str(self._existing(file)))
        return defined_in(file, self._variables[file], name, "variable")

    def _existing(self, name: str) -> Path:
        if not (path := self._folder / name).is_file():
            raise ProgramError(f"there is no file {path}")
        return path
