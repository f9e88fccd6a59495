"""The rows of a sweep, and the CSV or JSON file that keeps them."""

import csv
import io
import json
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from eqsat.errors import ProgramError
from eqsat.replacing import replacing

Row = dict[str, Any]

FORMAT, VERSION = "eqsat-sweep", 1
AXES = ("program", "rules", "cost", "extractor")
COLUMNS: dict[str, type] = {
    **dict.fromkeys(AXES, str),
    "status": str,
    "predicted": float,
    "seconds": float,
    "kernels": int,
    "nodes": int,
    "compile_seconds": float,
    "gap": float,
    "stop_reason": str,
    "growth": list,
    "error": str,
    "digest": str,
}
_NEEDED_WHEN_OK = ("predicted", "seconds", "kernels", "growth")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "'")  # a spreadsheet would run these; the last is our escape


def new_row(labels: Row, **values: Any) -> Row:
    return dict.fromkeys(COLUMNS) | labels | values


def cell_of(row: Row) -> tuple[str, ...]:
    return tuple(row[axis] for axis in AXES)


def is_json(path: str | os.PathLike[str]) -> bool:
    suffix = Path(path).suffix.lower()
    if suffix not in (".csv", ".json"):
        raise ProgramError(f"{os.fspath(path)}: the name of a sweep's results must end in .csv or .json")
    return suffix == ".json"


def write_results(path: str | os.PathLike[str], rows: Iterable[Row]) -> None:
    if is_json(path):
        lines = ",\n".join(map(json.dumps, rows))
        text = f'{{"format": "{FORMAT}", "version": {VERSION}, "rows": [\n{lines}\n]}}\n'
    else:
        table = io.StringIO()
        csv.writer(table).writerows([COLUMNS, *([_spelled(row[name]) for name in COLUMNS] for row in rows)])
        text = table.getvalue()
    with replacing(path) as stream:
        stream.write(text.encode(errors="backslashreplace"))


def _spelled(value: Any) -> Any:
    if isinstance(value, list):
        return " ".join(map(str, value))
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value


def read_results(path: str | os.PathLike[str]) -> list[Row]:
    """The rows that a sweep wrote to a .csv or .json file."""
    name, parse = os.fspath(path), _json_rows if is_json(path) else _csv_rows
    text = read_text(path)
    return parse(text, name) if text.strip() else []


def read_text(path: str | os.PathLike[str]) -> str:
    try:
        return Path(path).read_bytes().decode("utf-8-sig")
    except OSError as error:
        raise ProgramError(f"cannot read {os.fspath(path)}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise ProgramError(f"{os.fspath(path)}: byte {error.start} is not UTF-8") from None


def _json_rows(text: str, name: str) -> list[Row]:
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        raise ProgramError(f"{name}, line {error.lineno}: invalid JSON: {error.msg}") from None
    except (ValueError, RecursionError) as error:
        raise ProgramError(f"{name}: invalid JSON: {error}") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ProgramError(f"{name} does not hold a sweep's results: its 'format' is not {FORMAT!r}")
    if document.get("version") != VERSION:
        raise ProgramError(f"{name} has 'version' {document.get('version')!r}, and this eqsat reads {VERSION}")
    if not isinstance(rows := document.get("rows"), list) or not all(isinstance(row, dict) for row in rows):
        raise ProgramError(f"{name}: 'rows' must be an array of objects")
    return [_checked(row, f"{name}, rows[{k}]", _from_json) for k, row in enumerate(rows)]


def _from_json(value: Any, type_: type) -> Any:
    if value is not None and not isinstance(value, int | float if type_ is float else type_):
        raise ValueError
    return value


def _csv_rows(text: str, name: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text, newline=""))
    try:
        records = [(reader.line_num, record) for record in reader if "".join(record).strip()]
    except csv.Error as error:
        raise ProgramError(f"{name}, line {reader.line_num}: {error}") from None
    line, header = records[0] if records else (1, [])
    if sorted(header) != sorted(COLUMNS):
        raise ProgramError(f"{name}, line {line}: a sweep's results have the header {','.join(COLUMNS)}")
    for line, record in records:
        if len(record) != len(header):
            raise ProgramError(f"{name}, line {line}: there are {len(record)} fields instead of {len(header)}")
    return [_checked(dict(zip(header, record)), f"{name}, line {line}", _from_csv) for line, record in records[1:]]


def _from_csv(text: str, type_: type) -> Any:
    if not text:
        return None
    if type_ is list:
        return [int(word) for word in text.split()]
    return text.removeprefix("'") if type_ is str else type_(text)


def _checked(given: Row, where: str, convert: Callable[[Any, type], Any]) -> Row:
    for key in given.keys() ^ COLUMNS.keys():
        raise ProgramError(f"{where}: the key {key!r} is {'unknown' if key in given else 'missing'}")
    row = {}
    for key, type_ in COLUMNS.items():
        try:
            row[key] = convert(given[key], type_)
        except ValueError:
            raise ProgramError(f"{where}: {key!r} must be of type {type_.__name__}, not {given[key]!r}") from None
    row["growth"] = row["growth"] or ([] if row["status"] != "failed" else None)
    for key in (*AXES, "status", *(_NEEDED_WHEN_OK if row["status"] != "failed" else ())):
        if row[key] is None:
            raise ProgramError(f"{where}: {key!r} is empty")
    return row
