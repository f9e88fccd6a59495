"""The file in which `eqsat calibrate` keeps its measurements."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from eqsat.errors import ProgramError, unknown_name
from eqsat.ir.scalar_ops import SCALAR_OPS
from eqsat.ir.types import NATIVE_DTYPES
from eqsat.replacing import replacing

VERSION = 1
LEVELS = ("l1", "l2", "last_level", "memory")
_NUMBERS = ("vector_rate", "launch_seconds", "wake_seconds")


def profile_path(cpu: str) -> Path:
    """There is a file for each kind of processor, because a cluster's machines may share a home directory."""
    if chosen := os.environ.get("EQSAT_PROFILE"):
        return Path(os.path.expanduser(chosen))
    return Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "eqsat", f"{cpu}.json")


def write_profile(path: Path, cpu: str, measured: Mapping[str, Any]) -> None:
    """`measured` has the fields of a `Machine`."""
    document = {"version": VERSION, "cpu": cpu, "bandwidth": dict(zip(LEVELS, measured["bandwidth"]))}
    document |= {key: measured[key] for key in _NUMBERS} | {"op_flops": measured["measured_flops"]}
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(f"{json.dumps(document, indent=2)}\n".encode())


def read_profile(path: Path) -> dict[str, Any]:
    """The fields of a `Machine` that the file sets."""
    try:
        return _fields(json.loads(path.read_bytes()))
    except json.JSONDecodeError as error:
        place, cause = f"{path}:{error.lineno}:{error.colno}", error.msg
    except (OSError, ValueError, RecursionError) as error:
        place, cause = str(path), str(error)
    raise ProgramError(f"{place}: invalid machine profile: {cause}. Run `eqsat calibrate` again, or delete the file.")


def _fields(document: Any) -> dict[str, Any]:
    if isinstance(document, dict) and document.get("version") != VERSION:
        raise ProgramError(f"'version' must be {VERSION}, not {document.get('version')!r}")
    _require_keys("the profile", document, ("version", "cpu", "bandwidth", *_NUMBERS, "op_flops"))
    fields: dict[str, Any] = {key: _number(key, document[key]) for key in _NUMBERS if key in document}
    if "bandwidth" in document:
        _require_keys("bandwidth", document["bandwidth"], LEVELS)
        fields["bandwidth"] = tuple(_number(f"bandwidth.{key}", document["bandwidth"].get(key)) for key in LEVELS)
    by_dtype = document.get("op_flops", {})
    _require_keys("op_flops", by_dtype, [dtype.name for dtype in NATIVE_DTYPES])
    fields["measured_flops"] = {}
    for dtype, by_op in by_dtype.items():
        _require_keys(f"op_flops.{dtype}", by_op, SCALAR_OPS)
        fields["measured_flops"][dtype] = {op: _number(f"op_flops.{dtype}.{op}", by_op[op]) for op in by_op}
    return fields


def _require_keys(name: str, value: Any, known: Any) -> None:
    if not isinstance(value, dict):
        raise ProgramError(f"{name} must be an object")
    for key in value:
        if key not in known:
            raise unknown_name(f"key in {name}:", key, known)


def _number(key: str, value: Any) -> float:
    if type(value) not in (int, float) or not 0 < value < 1e300:
        raise ProgramError(f"{key!r} must be a positive number, not {value!r}")
    return float(value)
