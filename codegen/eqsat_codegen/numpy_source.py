"""A program as the source of a Python module, whose function `main` computes it with NumPy."""

from __future__ import annotations

import base64
import collections
import itertools
import linecache
import os
import pickle
import re
from collections.abc import Sequence
from typing import Any

from eqsat.errors import UnsupportedError
from eqsat.ir.access import VIEWS
from eqsat.ir.maps import IndexMap
from eqsat.ir.mlir_notes import BindExtent, ExtentValue
from eqsat.ir.nodes import Callee, Node, Origin, Program, topological
from eqsat.ir.scalar_ops import ARG_REDUCTIONS, accumulator_dtype, neutral_element
from eqsat.ir.types import BF16, F32, Shape, Symbol, from_bits, kind
from eqsat.ir.unfuse import unfuse
from eqsat_codegen import numpy_text as text
from eqsat_codegen.numpy_text import ATOM, Text, dtype_code, tuple_code

_WIDTH = 88  # a longer expression gets a name, which also keeps Python's parser from recursing deeply
_SPELLED_ELEMENTS = 32

# What a module needs at its top, by the text that shows the need.
_PREAMBLE = {
    "base64.": "import base64",
    "pickle.": "import pickle",
    "ml_dtypes.": "import ml_dtypes",
    "np.": "import numpy as np",
    "evaluate(": "from eqsat.ir.scalar_ops import evaluate  # the ops that NumPy has no function for",
    "window(": """

def window(x, starts, sizes):
    firsts = [min(max(int(start), 0), n - size) for start, n, size in zip(starts, x.shape, sizes)]
    return (*(slice(first, first + size) for first, size in zip(firsts, sizes)), ...)""",
    "scattered(": """

def scattered(base, positions, values, combine=lambda old, new: (new,)):
    flat, run = base.flatten(), int(np.prod(values.shape[positions.ndim :]))
    for at, new in zip(positions.ravel().tolist(), values.reshape(positions.size, run)):
        if 0 <= at <= flat.size - run:
            (flat[at : at + run],) = combine(flat[at : at + run], new)
    return flat.reshape(base.shape)""",
}


def emit(program: Program, *, lines: bool = False, abridged: bool = False) -> str:
    """`lines` adds the user's lines as comments. `abridged` is for reading: only the functions, and no large data."""
    module = _Module(lines, abridged)
    module.functions.append(_Function(module, program).written("main", single=True))
    body = "\n\n\n".join(["\n".join(module.constants)] * bool(module.constants) + module.functions) + "\n"
    if abridged:
        return body
    code = re.sub(r"#.*", "", body)
    top = [line for sign, line in _PREAMBLE.items() if sign in code or sign == "np."]
    return "\n".join(top) + "\n\n\n" + body


def outline(node: Node, depth: int = 3, names: Sequence[str] = ()) -> str:
    """The top of a term on one line, with `...` for what lies deeper."""
    near = {node}
    for _ in range(depth - 1):
        near |= {arg for user in near for arg in user.args if arg.op not in ("result", "generic", "generic_update")}
    near |= {arg for user in near for arg in user.args if arg.op == "splat"}
    function = _Function(_Module(lines=False, abridged=True), Program((), ()))
    function.extents = {n: n.name for each in near for n in each.shape if isinstance(n, Symbol)}
    for leaf in {node, *(arg for user in near for arg in user.args)}:
        function.texts[leaf] = Text("...", leaf.shape, 0)
        if leaf.op == "param":
            function.texts[leaf] = Text(names[leaf.attr.number] if names else f"arg{leaf.attr.number}", leaf.shape)
    function.write(topological([node], lambda other: other not in near), [node], in_kernel=True)
    return "; ".join([*function.statements, function.texts[node].code])


def comment(words: str) -> str:
    """Text that stays a comment, whatever it holds."""
    return "# " + "".join(letter if letter.isprintable() else " " for letter in words)


def _bytes_code(data: bytes) -> str:
    return f'base64.b64decode("{base64.b64encode(data).decode()}")'


def _user_line(origin: Origin) -> str:
    line = linecache.getline(origin.file, origin.line).strip() if origin.file.endswith((".py", ">")) else ""
    return comment(f"{os.path.basename(origin.file)}:{origin.line}" + (f": {line}" if line else ""))


class _Module:
    def __init__(self, lines: bool, abridged: bool) -> None:
        self.lines, self.abridged = lines, abridged
        self.constants: list[str] = []
        self.functions: list[str] = []
        self.kernels, self._regions = itertools.count(1), itertools.count(1)
        self.callees: dict[Any, str] = {}

    def region(self, program: Program) -> str:
        name = f"region{next(self._regions)}"
        self.functions.append(_Function(self, program).written(name))
        return name

    def callee(self, callee: Callee) -> str:
        """The name of a call is for people, and must not become code. Its function spells itself, or is pickled."""
        source: list[str] = getattr(callee.function, "python_source", list)()
        if callee not in self.callees and source:
            name = self.callees[callee] = f"call{len(self.callees)}"
            self.functions.append("\n    ".join([f"def {name}({source[0]}):", *source[1:]]))
        if callee not in self.callees:
            name = self.callees[callee] = f"call{len(self.callees)}"
            try:
                data = None if self.abridged or callee.function is None else pickle.dumps(callee.function)
            except (pickle.PicklingError, AttributeError, TypeError):
                data = None
            self.constants.append(comment(callee.name) + ("" if data or self.abridged else ", which you must supply"))
            self.constants.append(f"{name} = {f'pickle.loads({_bytes_code(data)})' if data else '...'}")
        return self.callees[callee]

    def constant(self, node: Node) -> str:
        name, array = f"c{len(self.constants)}", node.attr.array
        if array.size <= _SPELLED_ELEMENTS:
            value = text.array_code(array)
        elif self.abridged:
            value = f"...  # {node.type}"
        else:
            value = f"np.frombuffer({_bytes_code(array.tobytes())}, {dtype_code(node.dtype)}).reshape({node.shape})"
        self.constants.append(f"{name} = {value}")
        return name


def _viewed(node: Node) -> Node | None:
    """The operand whose memory a node's NumPy spelling may share."""
    if node.op == "generic":
        return unfuse(node)
    is_part = node.op == "pointwise" and node.attr in ("real", "imag", "bitcast")
    is_alone = node.op == "concat" and len(node.args) == 1
    return node.args[0] if node.op in VIEWS or node.op == "dynamic_slice" or is_part or is_alone else None


class _Function:
    def __init__(self, module: _Module, program: Program) -> None:
        self.module, self.program = module, program
        self.texts: dict[Node, Text] = {}
        self.statements: list[str] = []
        self.extents: dict[Symbol, str] = {}
        self.numbers = itertools.count()
        self.commented: tuple[str, int] | None = None

    def written(self, name: str, single: bool = False) -> str:
        program = self.program
        for number, param in enumerate(program.params):
            self.texts[param] = Text(f"arg{number}", param.shape)
            self.learn_extents(param)
        self.write(program.nodes, program.roots)
        results = [self.output(result) for result in program.results]
        if program.writes:  # every value is complete before any argument changes
            results = [self.named(result) for result in results]
            values = [self.named(self.output(value)) for _, value in program.writes]
            self.statements += [f"arg{k}[...] = {value.code}" for (k, _), value in zip(program.writes, values)]
        codes = [result.code for result in results]
        self.statements.append(f"return {codes[0] if single and len(codes) == 1 else tuple_code(codes)}")
        params = ", ".join(f"arg{number}" for number in range(len(program.params)))
        types = "  " + comment(", ".join(str(param.type) for param in program.params)) if params else ""
        return "\n    ".join([f"def {name}({params}):{types}", *self.statements])

    def output(self, node: Node) -> Text:
        value, base = self.full(node), node
        while (source := _viewed(base)) is not None:
            base = source
        is_shared = base.op in ("param", "constant", "result") or value.code.startswith("np.broadcast_to(")
        return Text(f"{value.at(ATOM)}.copy()", node.shape) if is_shared else value

    def write(self, nodes: Sequence[Node], roots: Sequence[Node], in_kernel: bool = False) -> None:
        """Give each node its text. One with a single use, on the same line of the source, is written into its user."""
        users = collections.defaultdict(list)
        for node in nodes:
            for arg in node.args:
                users[arg].append(node)
        uses = collections.Counter(roots)
        for node in nodes:
            if node.op == "param":
                continue
            if node.op in ("generic", "generic_update"):
                self.kernel(node)
                continue
            if not in_kernel and node.op not in ("splat", "constant"):
                self.cite(node.origin)
            if (spell := getattr(self, f"_{node.op}", None)) is None:
                raise UnsupportedError(f"{node.origin or 'program'}: the op {node.op} has no spelling in NumPy")
            value = self.texts[node] = spell(node)
            is_alone = len(users[node]) + uses[node] == 1 and len(value.code) <= _WIDTH
            stays = in_kernel or node.op in VIEWS or all(_is_beside(node, user) for user in users[node])
            is_cheap = node.op == "splat" or (in_kernel and node.op in VIEWS and len(value.code) < _WIDTH // 3)
            if not ((is_alone and stays) or is_cheap) or self.unknown_extents(node):
                self.texts[node] = self.named(value)
            self.learn_extents(node)

    def kernel(self, node: Node) -> None:
        self.cite(node.origin)
        number, start, value = next(self.module.kernels), len(self.statements), text.kernel_ops(node)
        self.write(topological([value], set(node.args).__contains__), [value], in_kernel=True)
        self.texts[node] = self.named(self.full(value), always=len(self.statements) == start)
        if len(self.statements) == start + 1:
            self.statements[-1] += f"  # kernel {number}"
        else:
            self.statements.insert(start, f"# kernel {number} begins")
            self.statements.append(f"# kernel {number} ends")

    def cite(self, origin: Origin | None) -> None:
        if self.module.lines and origin is not None and origin[:2] != self.commented:
            self.commented = origin[:2]
            self.statements.append(_user_line(origin))

    def named(self, value: Text, always: bool = False) -> Text:
        if value.code.isidentifier() and not always:
            return value
        return Text(self.assigned(value.code), value.shape)

    def assigned(self, code: str) -> str:
        name = f"t{next(self.numbers)}"
        self.statements.append(f"{name} = {code}")
        return name

    def unknown_extents(self, node: Node) -> dict[Symbol, int]:
        return {n: axis for axis, n in enumerate(node.shape) if isinstance(n, Symbol) and n not in self.extents}

    def learn_extents(self, node: Node) -> None:
        for symbol, axis in self.unknown_extents(node).items():
            self.extents[symbol] = f"{self.texts[node].code}.shape[{axis}]"

    def shape(self, shape: Shape) -> str:
        return tuple_code(self.extents.get(n, -1) if isinstance(n, Symbol) else n for n in shape)

    def full(self, node: Node) -> Text:
        value = self.texts[node]
        if value.shape == node.shape:
            return value
        if node.op == "splat":
            return Text(f"np.full({self.shape(node.shape)}, {value.code})", node.shape)
        return Text(f"np.broadcast_to({value.code}, {self.shape(node.shape)})", node.shape)

    def operands(self, nodes: Sequence[Node]) -> list[str]:
        return [self.full(node).code for node in nodes]

    def suffixed(self, node: Node, suffix: str) -> Text:
        return Text(self.full(node.args[0]).at(ATOM) + suffix, node.shape)

    def coordinates(self, where: IndexMap) -> str:
        grid = self.assigned(f"np.indices({self.shape(where.domain)}, sparse=True)")
        return f"[{', '.join(text.index_code(index, grid) for index in where.indices) or '...'}]"

    def changed_copy(self, node: Node, where: str, value: str) -> Text:
        name = self.assigned(f"np.array({self.full(node.args[0]).code})")
        self.statements.append(f"{name}{where} = {value}")
        return Text(name, node.shape)

    def _splat(self, node: Node) -> Text:
        return text.literal(from_bits(node.attr, node.dtype), node.dtype)

    def _constant(self, node: Node) -> Text:
        return Text(self.module.constant(node), node.shape)

    def _iota(self, node: Node) -> Text:
        extent, after = node.shape[node.attr], node.rank - node.attr - 1
        code = f"np.arange({self.extents.get(extent, extent)})" + text.subscript([":"] + ["None"] * after)
        return Text(code, (extent,) + (1,) * after)

    def _pointwise(self, node: Node) -> Text:
        return text.scalar_op(node, [self.texts[arg] for arg in node.args])

    def _transpose(self, node: Node) -> Text:
        return self.suffixed(node, ".T" if node.attr == (1, 0) else f".transpose({node.attr})")

    def _broadcast(self, node: Node) -> Text:
        if not (source := self.texts[node.args[0]]).shape:
            return source
        value, axes = self.full(node.args[0]), sorted(node.attr)
        code = value.at(ATOM)
        if list(node.attr) != axes:
            code += f".transpose({tuple(node.attr.index(axis) for axis in axes)})"
        placed, span = dict(zip(node.attr, value.shape)), range(axes[0], node.rank)
        code += text.subscript([":" if axis in placed else "None" for axis in span])
        return Text(code, tuple(placed.get(axis, 1) for axis in span))

    def _reshape(self, node: Node) -> Text:
        return self.suffixed(node, f".reshape({self.shape(node.shape)})")

    def _reverse(self, node: Node) -> Text:
        return self.suffixed(node, text.subscript(["::-1" if axis in node.attr else ":" for axis in range(node.rank)]))

    def _slice(self, node: Node) -> Text:
        ranges = zip(*node.attr[:3], node.args[0].shape)
        parts = [str(r[0]) if axis in node.attr.dropped else text.range_code(*r) for axis, r in enumerate(ranges)]
        return self.suffixed(node, text.subscript(parts))

    def _batch_extract(self, node: Node) -> Text:
        return self.suffixed(node, f"[{node.attr}]")

    def _view(self, node: Node) -> Text:
        read = frozenset().union(*(index.axes for index in node.attr.indices))
        if 0 in node.shape:
            return text.literal(node.dtype.type(0), node.dtype)
        shape = tuple(n if axis in read else 1 for axis, n in enumerate(node.shape)) if read else ()
        return self.suffixed(node, self.coordinates(node.attr))._replace(shape=shape)

    def _update(self, node: Node) -> Text:
        where, value = node.attr, node.args[1]
        if 0 in where.domain:
            return self.texts[node.args[0]]
        terms = [term for index in where.indices for term in index.terms]
        is_plain = all(len(index.terms) <= 1 and not index.depth for index in where.indices)
        if is_plain and [var.axis for var, _ in terms] == list(range(value.rank)):
            parts = [
                text.range_code(index.offset, index.terms[0][1], index.terms[0][0].extent, extent)
                if index.terms
                else str(index.offset)
                for index, extent in zip(where.indices, node.shape)
            ]
            return self.changed_copy(node, text.subscript(parts) or "[...]", self.texts[value].code)
        code = self.texts[value].code if terms else f"{self.texts[value].at(ATOM)}.reshape(())"
        return self.changed_copy(node, self.coordinates(where), code)

    def _concat(self, node: Node) -> Text:
        return Text(f"np.concatenate([{', '.join(self.operands(node.args))}], axis={node.attr})", node.shape)

    def _batch_concat(self, node: Node) -> Text:
        return Text(f"np.stack([{', '.join(self.operands(node.args))}])", node.shape)

    def _pad(self, node: Node) -> Text:
        x, fill = self.operands(node.args)
        if node.rank and all(low >= 0 and high >= 0 and not gap for low, high, gap in node.attr):
            return Text(f"np.pad({x}, {[width[:2] for width in node.attr]}, constant_values={fill})", node.shape)
        targets, sources = [], []
        for (low, high, gap), old, new in zip(node.attr, node.args[0].shape, node.shape):
            if not (low or high or gap):
                targets.append(":")
                sources.append(":")
                continue
            first = max(0, -(low // (gap + 1)))
            count = max(0, min(old, (new - 1 - low) // (gap + 1) + 1) - first)
            targets.append(text.range_code(low + first * (gap + 1), gap + 1, count, new))
            sources.append(text.range_code(first, 1, count, old))
        name = self.assigned(f"np.full({self.shape(node.shape)}, {fill})")
        kept = self.full(node.args[0]).at(ATOM) + text.subscript(sources)
        self.statements.append(f"{name}{text.subscript(targets) or '[...]'} = {kept}")
        return Text(name, node.shape)

    def window(self, x: Node, starts: Sequence[Node], sizes: Shape) -> str:
        self.texts[x] = self.named(self.full(x))
        return f"[window({self.texts[x].code}, {tuple_code(self.operands(starts))}, {self.shape(sizes)})]"

    def _dynamic_slice(self, node: Node) -> Text:
        return self.suffixed(node, self.window(node.args[0], node.args[1:], node.shape))

    def _dynamic_update(self, node: Node) -> Text:
        base, value, *starts = node.args
        return self.changed_copy(node, self.window(base, starts, value.shape), self.texts[value].code)

    def _take(self, node: Node) -> Text:
        return Text('np.take({}, {}, mode="clip")'.format(*self.operands(node.args)), node.shape)

    def _scatter(self, node: Node) -> Text:
        operands = self.operands(node.args) + [self.module.region(region) for region in node.attr.regions]
        return Text(f"scattered({', '.join(operands)})", node.shape)

    def _reduce(self, node: Node) -> Text:
        (op, axes), x = node.attr, node.args[0]
        wide = F32 if x.dtype == BF16 else accumulator_dtype(op, x.dtype)
        code = self.full(x).at(ATOM) + f".astype({dtype_code(wide)})" * (wide != x.dtype)
        options = [f"axis={axes[0] if len(axes) == 1 else axes}"]
        if op in ("add", "mul") and kind(wide) in "biu" and wide.itemsize < 8:
            options.append(f"dtype={dtype_code(wide)}")
        if op in ("max", "min") and any(x.shape[axis] == 0 or isinstance(x.shape[axis], Symbol) for axis in axes):
            options.append(f"initial={text.number_code(wide.type(neutral_element(op, wide)), wide)}")
        if op in ("and", "or", "xor"):
            code = f"{text.ufunc_code(op, wide)}.reduce({code}, {options[0]})"
        else:
            code += f".{ {'add': 'sum', 'mul': 'prod'}.get(op, op) }({', '.join(options)})"
        narrows = wide != x.dtype and op not in ARG_REDUCTIONS
        return Text(code + f".astype({dtype_code(node.dtype)})" * narrows, node.shape)

    def _dot(self, node: Node) -> Text:
        # Where an operand has a stride of 0, einsum sums before it multiplies, which loses the NaN of 0 * inf.
        sides = [(self.full(arg), bool(node.attr.left_batch) and self._may_repeat(arg)) for arg in node.args]
        copied = (Text(f"np.ascontiguousarray({x.code})", x.shape) if repeats else x for x, repeats in sides)
        return text.contraction(node, *copied)

    def _may_repeat(self, x: Node) -> bool:
        while x.op in VIEWS - {"broadcast", "view"} and self.texts[x].shape == x.shape:
            x = x.args[0]
        is_spread = x.op in ("broadcast", "view") or self.texts[x].shape != x.shape
        return is_spread or (x.op == "param" and 0 in (x.attr.strides or ()))

    def _scan(self, node: Node) -> Text:
        (op, axis), (x,), dtype = node.attr, self.operands(node.args), dtype_code(node.dtype)
        if (ufunc := text.ufunc_code(op, node.dtype)) is not None:
            return Text(f"{ufunc}.accumulate({x}, axis={axis}, dtype={dtype})", node.shape)
        rows = self.assigned(f"np.moveaxis({x}, {axis}, 0).copy()")
        step = f'    {rows}[k] = evaluate("{op}", {rows}.dtype, {rows}[k - 1], {rows}[k])'
        self.statements += [f"for k in range(1, len({rows})):", step]
        return Text(f"np.moveaxis({rows}, 0, {axis})", node.shape)

    def _fold(self, node: Node) -> Text:
        types, (body,), axes = node.attr
        operands, front = self.operands(node.args), tuple(range(len(axes)))
        inputs = [self.assigned(f"np.moveaxis({x}, {axes}, {front})") for x in operands[: -len(types)]]
        state = self.assigned(tuple_code(operands[-len(types) :]))
        self.statements += [
            f"for point in np.ndindex({inputs[0]}.shape[:{len(axes)}]):",
            f"    {state} = {self.module.region(body)}(*{state}, {', '.join(f'{x}[point]' for x in inputs)})",
            f"{state} = [np.broadcast_to(x, {self.shape(types[0].shape)}) for x in {state}]",
        ]
        return Text(state, node.shape)

    def _loop(self, node: Node) -> Text:
        condition, body = map(self.module.region, node.attr.regions)
        state = self.assigned(f"[{', '.join(self.operands(node.args))}]")
        step = f"    {state}[:{len(node.attr.results)}] = {body}(*{state})"
        self.statements += [f"while {condition}(*{state})[0]:", step]
        return Text(state, node.shape)

    def _case(self, node: Node) -> Text:
        selector, *operands = self.operands(node.args)
        *branches, last = map(self.module.region, node.attr.regions)
        table = ", ".join(f"{number}: {branch}" for number, branch in enumerate(branches))
        return Text(self.assigned(f"{{{table}}}.get(int({selector}), {last})({', '.join(operands)})"), node.shape)

    def _call(self, node: Node) -> Text:
        callee, operands = node.attr.detail, self.operands(node.args)
        if type(callee.source) is BindExtent:
            self.extents[callee.source.symbol] = self.assigned(f"int({operands[0]})")
            return Text("None", node.shape)
        if type(callee.source) is ExtentValue:
            return Text(f"[np.int64({self.extents[callee.source.symbol]})]", node.shape)
        return Text(self.assigned(f"{self.module.callee(callee)}({', '.join(operands)})"), node.shape)

    def _result(self, node: Node) -> Text:
        return Text(f"{self.texts[node.args[0]].code}[{node.attr}]", node.shape)


def _is_beside(node: Node, user: Node) -> bool:
    """Whether two ops belong in one statement."""
    is_kernel = user.op in ("generic", "generic_update")
    return not is_kernel and (node.origin is None or user.origin is None or node.origin[:2] == user.origin[:2])
