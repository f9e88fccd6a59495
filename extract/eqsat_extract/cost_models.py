"""The cost models by name, and the two forms that a user's own can take."""

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from eqsat.errors import ProgramError, unknown_name
from eqsat_codegen.machine import Machine
from eqsat_extract.features import CostKernel, CostNode
from eqsat_extract.roofline import Roofline


@dataclass(frozen=True)
class CostModel:
    """`kernel` prices a whole kernel, for costs that do not add up. `node` then only suggests which kernels to try.

    Without `kernel`, a kernel costs the sum of its nodes. Without `node`, the roofline's node costs suggest.
    """

    node: Callable[[CostNode], float] | None = None
    kernel: Callable[[CostKernel], float] | None = None
    node_is_close: bool = False  # the sum of a kernel's nodes is near its cost, so the search may price fewer kernels


def _roofline(machine: Machine, external_bytes: int) -> CostModel:
    model = Roofline(machine, external_bytes)
    return CostModel(model.node, model.kernel, node_is_close=True)


def _measured(machine: Machine, external_bytes: int) -> CostModel:
    from eqsat_extract.measured import kernel_seconds

    model = Roofline(machine, external_bytes)

    def price(kernel: CostKernel) -> float:
        seconds = kernel_seconds(kernel, machine)
        return model.kernel(kernel) if seconds is None else seconds

    return CostModel(model.node, price)


# Each is made from the machine, and the bytes of the program's arguments and results.
COST_MODELS: dict[str, Callable[[Machine, int], CostModel]] = {
    "size": lambda *_: CostModel(lambda node: 1),
    "flops": lambda *_: CostModel(lambda node: node.flops),
    "traffic": lambda *_: CostModel(lambda node: node.bytes, lambda kernel: kernel.bytes),
    "roofline": _roofline,
    "measured": _measured,
}


def resolve_cost_model(choice: Any, machine: Machine, external_bytes: int) -> CostModel:
    """A model whose `node` is set, and whose answers are checked."""
    if isinstance(choice, str):
        if choice not in COST_MODELS:
            raise unknown_name("cost model", choice, COST_MODELS)
        return COST_MODELS[choice](machine, external_bytes)
    model = CostModel(choice) if callable(choice) else choice
    if not isinstance(model, CostModel) or not (model.node or model.kernel):
        raise ProgramError(f"a cost model is a name, a function of a node or an eqsat.CostModel; got {choice!r}")
    return CostModel(
        _checked(model.node, str) if model.node else Roofline(machine, external_bytes).node,
        _checked(model.kernel, lambda kernel: f"a kernel of {', '.join(map(str, kernel.nodes[:6]))}")
        if model.kernel
        else None,
        model.node_is_close,
    )


def _checked(price: Callable[[Any], Any], name: Callable[[Any], str]) -> Callable[[Any], float]:
    def checked(subject: Any) -> float:
        cost = price(subject)
        if not isinstance(cost, numbers.Real) or math.isnan(cost) or cost < 0:
            raise ProgramError(f"the cost of {name(subject)} must be a number that is not negative; got {cost!r}")
        return float(cost)

    return checked
