"""On random chains of views, splats and elementwise ops, eqsat stores no more tensors than the passes that it replaces.

Set EQSAT_CHAINS to run more chains than the default, and pass -s to see the totals.
"""

import itertools
import os
import random
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from iree.compiler.tools.binaries import find_tool

from eqsat.cli.opt import optimize_text
from eqsat.options import Options
from mlir_oracles import assert_same, op_counts, read_back, run_iree

PASSES = ("--linalg-fold-into-elementwise", "--iree-flow-convert-to-flow", "--canonicalize")
FIVE = Options(rules=("pointwise", "fold", "splat", "slice", "batch"))
COPYING = ("tensor.extract_slice", "tensor.concat", "tensor.pad", "flow.tensor.clone")
SEPARATOR = "\n// -----\n"


def stored_tensors(text):
    """Constants, reshapes and `flow.tensor.slice` count for nothing."""
    counts = op_counts(text)
    computing = {name for name in counts if name.startswith("linalg.")} - {"linalg.yield", "linalg.index"}
    return sum(counts[name] for name in (*computing, *COPYING))


def fewest_by_any_order(modules):
    """For each module, the best that `iree-opt` does with the passes in any order, run twice over."""
    best = []
    for order in itertools.permutations(PASSES):
        command = [find_tool("iree-opt"), "--split-input-file", "--mlir-disable-threading", *order, *order, "--cse"]
        done = subprocess.run(command, input=SEPARATOR.join(modules), capture_output=True, text=True, check=True)
        best.append([stored_tensors(text) for text in done.stdout.split("// -----")])
    return [min(counts) for counts in zip(*best, strict=True)]


class Chain:
    """A function in linalg, in which each step reads the value before it, and sometimes an older one as well."""

    def __init__(self, seed):
        self.rng, self.lines, self.params, self.values = random.Random(seed), [], [], []
        self.extents = self.rng.choice([(1, 2, 3, 4), (2, 3, 5, 8), (3, 16, 24)])
        shape = tuple(self.rng.choices(self.extents, k=self.rng.randint(1, 3)))
        value = self.views(self.rng.choice([self.param] * 7 + [self.splat])(shape))
        for _ in range(self.rng.randint(1, 3)):
            value = self.views(self.elementwise(value))
        name, shape = value
        params = ", ".join(f"%p{k}: {self.type(shape)}" for k, shape in enumerate(self.params))
        body = "\n".join([*self.lines, f"return {name} : {self.type(shape)}"])
        self.text = f"func.func @main({params}) -> {self.type(shape)} {{\n{body}\n}}"

    def type(self, shape):
        return f"tensor<{''.join(f'{n}x' for n in shape)}f32>"

    def op(self, text, shape):
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}", shape

    def param(self, shape):
        self.params.append(shape)
        return f"%p{len(self.params) - 1}", shape

    def splat(self, shape):
        return self.op(f"arith.constant dense<{self.rng.randint(2, 9)}.0> : {self.type(shape)}", shape)

    def structured(self, name, inputs, shape, rest):
        empty, _ = self.op(f"tensor.empty() : {self.type(shape)}", shape)
        ins = f"{', '.join(x for x, _ in inputs)} : {', '.join(self.type(own) for _, own in inputs)}"
        return self.op(f"linalg.{name} ins({ins}) outs({empty} : {self.type(shape)}) {rest}", shape)

    def transpose(self, value):
        order = self.rng.sample(range(len(value[1])), len(value[1]))
        return self.structured("transpose", [value], tuple(value[1][k] for k in order), f"permutation = {order}")

    def broadcast(self, value, axis=None, extent=None):
        if axis is None and len(value[1]) > 3:
            return value
        axis = self.rng.randint(0, len(value[1])) if axis is None else axis
        shape = (*value[1][:axis], extent or self.rng.choice(self.extents), *value[1][axis:])
        return self.structured("broadcast", [value], shape, f"dimensions = [{axis}]")

    def slice(self, value):
        name, shape = value
        cut = [0] if self.rng.random() < 0.5 else self.rng.sample(range(len(shape)), self.rng.randint(1, len(shape)))
        starts = [self.rng.randrange(n) * (axis in cut) for axis, n in enumerate(shape)]
        steps = [self.rng.choice([1, 1, 2]) if axis in cut else 1 for axis in range(len(shape))]
        most = [len(range(start, n, step)) for start, n, step in zip(starts, shape, steps)]
        sizes = [self.rng.randint(1, n) if axis in cut else n for axis, n in enumerate(most)]
        text = f"tensor.extract_slice {name}{starts} {sizes} {steps} : {self.type(shape)} to {self.type(sizes)}"
        return self.op(text, tuple(sizes))

    def views(self, value):
        for _ in range(self.rng.randint(0, 3)):
            value = self.rng.choice([self.transpose, self.broadcast, self.slice])(value)
            self.values.append(value)
        return value

    def elementwise(self, value):
        shape, choice = value[1], self.rng.random()
        older = [other for other in self.values if other[1] == shape and other != value]
        if older and choice < 0.6:
            other = self.rng.choice(older)
        elif choice < 0.3 and len(shape) > 1:
            other = self.broadcast(self.param(shape[1:]), 0, shape[0])
        else:
            other = self.rng.choice([self.param, self.splat])(shape)
        loops = ", ".join(f"d{axis}" for axis in range(len(shape)))
        indexing = ", ".join([f"affine_map<({loops}) -> ({loops})>"] * 3)
        iterators = ", ".join(['"parallel"'] * len(shape))
        body = f"%c = arith.{self.rng.choice(['addf', 'subf', 'mulf'])} %a, %b : f32\nlinalg.yield %c : f32"
        region = f"{{\n^bb0(%a: f32, %b: f32, %out: f32):\n{body}\n}} -> {self.type(shape)}"
        name = f"generic {{indexing_maps = [{indexing}], iterator_types = [{iterators}]}}"
        return self.structured(name, [value, other], shape, region)

    def arguments(self):
        rng = np.random.default_rng(0)
        return [rng.integers(1, 99, shape).astype(np.float32) for shape in self.params]


@pytest.fixture(scope="module")
def chains():
    found = [Chain(seed) for seed in range(int(os.environ.get("EQSAT_CHAINS", 30)))]
    return list(zip(found, fewest_by_any_order([chain.text for chain in found]), strict=True))


def test_a_broadcast_folds_into_generics_even_where_a_copy_would_be_cheaper():
    text = Chain(250).text
    assert stored_tensors(optimize_text(text, "flow", FIVE)) == text.count("linalg.generic")


@pytest.mark.parametrize("options", [FIVE, Options()], ids=["five passes", "default"])
def test_random_chains(chains, options):
    ours = []
    for chain, _ in chains:
        text = optimize_text(chain.text, "flow", options)
        assert_same(read_back(text, *chain.arguments()), read_back(chain.text, *chain.arguments()), note=chain.text)
        ours.append(stored_tensors(text))
    worse = [seed for seed, (count, (_, theirs)) in enumerate(zip(ours, chains)) if count > theirs]
    fewer = sum(count < theirs for count, (_, theirs) in zip(ours, chains))
    print(f"{len(ours)} chains: eqsat {sum(ours)}, iree-opt {sum(n for _, n in chains)}, fewer on {fewer}")
    assert not worse, chains[worse[0]][0].text


def test_the_documented_program_beats_every_order():
    page = (Path(__file__).parents[2] / "docs" / "passes.md").read_text()
    source = re.search(r"```mlir\n(.*?)```", page.partition("## Fewer tensors than any order")[2], re.DOTALL)[1]
    text = optimize_text(source, "flow", FIVE)
    assert (stored_tensors(text), *fewest_by_any_order([source])) == (1, 3)
    x = np.arange(48, dtype=np.float32).reshape(8, 6)
    assert_same(run_iree(text, x), [-x.T[:, 2:6]])
