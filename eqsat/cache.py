"""Keeps compiled programs on disk, so that another process need not compile them."""

import contextlib
import copyreg
import functools
import importlib.util
import io
import os
import pickle
import sys
from collections.abc import Callable
from typing import Any

import llvmlite
import numpy as np

from eqsat.fingerprint import fingerprint
from eqsat.ir.nodes import Callee, Constant, Nested, Origin, Program
from eqsat.ir.structure import Structure
from eqsat.options import Options
from eqsat_codegen import store
from eqsat_codegen.machine import Machine

_PACKAGES = ("eqsat", "eqsat_rules", "eqsat_extract", "eqsat_codegen")


@functools.cache
def _installation() -> str:
    specs = [importlib.util.find_spec(name) for name in _PACKAGES]
    stamp = store.source_stamp(os.path.dirname(spec.origin) for spec in specs if spec and spec.origin)
    return f"{stamp} {sys.version} {np.__version__} {llvmlite.__version__}"


# Taken as the code is imported. Taken later, it could put the name of edited files on what the old ones compiled.
_installation()


class CacheEntry:
    """The place on disk of one program under one set of options.

    What is saved does not hold the program's callees, constants and origins. It refers to them, and gets the live ones.
    """

    def __init__(self, program: Program, options: Options, machine: Machine) -> None:
        self._options, self._fingerprint = options, None if options.chooser else fingerprint(options)
        structure = Structure(program)
        self._nodes = structure.nodes
        self._key = f"{structure.digest} {self._fingerprint} {machine} {_installation()}"

    def load(self) -> Any:
        """What was saved, or None."""
        payload = store.read(self._key) if self._fingerprint else None
        return None if payload is None else self.unpack(payload)

    def forget_if_options_changed(self) -> None:
        """A callable that records what it sees has to run every time."""
        if self._fingerprint and fingerprint(self._options) != self._fingerprint:
            self._fingerprint = None

    def save(self, contents: Callable[[Callable[[Any], bytes]], Any]) -> None:
        """`contents` gets the function that packs a value, for the parts that `unpack` is to read only on demand."""
        if self._fingerprint:
            # An extractor may have left something in the report that pickle refuses.
            with contextlib.suppress(pickle.PicklingError, AttributeError, TypeError, RecursionError):
                store.write(self._key, self.pack(contents(self.pack)))

    def pack(self, value: Any) -> bytes:
        places: dict[Any, tuple[int, str]] = {}
        for k, node in reversed(list(enumerate(self._nodes))):
            places[node.origin] = k, "origin"
            if type(node.attr) is Constant:
                places[node.attr], places[id(node.attr.array)] = (k, "constant"), (k, "array")
            elif type(node.attr) is Nested and type(node.attr.detail) is Callee:
                places[node.attr.detail] = k, "callee"

        def reduce(part: Any) -> Any:
            place = places.get(id(part) if type(part) is np.ndarray else part)
            return (_live, place) if place else part.__reduce_ex__(pickle.HIGHEST_PROTOCOL)

        pickler = pickle.Pickler(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
        pickler.dispatch_table = copyreg.dispatch_table | dict.fromkeys((Origin, Constant, Callee, np.ndarray), reduce)
        pickler.dump(value)
        return file.getvalue()

    def unpack(self, payload: bytes) -> Any:
        return _Unpickler(payload, self._nodes).load()


def _live(position: int, part: str, nodes: Any = ()) -> Any:
    node = nodes[position]
    match part:
        case "origin":
            return node.origin
        case "constant":
            return node.attr
    return node.attr.array if part == "array" else node.attr.detail


class _Unpickler(pickle.Unpickler):
    def __init__(self, payload: bytes, nodes: Any) -> None:
        super().__init__(io.BytesIO(payload))
        self._live = functools.partial(_live, nodes=nodes)

    def find_class(self, module: str, name: str) -> Any:
        return self._live if (module, name) == (__name__, "_live") else super().find_class(module, name)
