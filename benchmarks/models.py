"""Whole models on their published weights, under eager PyTorch, Inductor, XLA and eqsat.

    python benchmarks/models.py [--only gpt2 resnet18] [--contenders eager eqsat] [--json FILE]

Each contender has a process of its own and empty caches. They compile one after the other, and then take turns to run.
XLA gets the graph that eqsat gets, before any optimization, as StableHLO; its compile time is XLA's alone, where
Inductor's and eqsat's include PyTorch's tracing. It needs torch, transformers and jax, and downloads 1.4 GB once.
"""

import argparse
import functools
import itertools
import json
import os
import pathlib
import runpy
import statistics
import sys
import tempfile
import time

import numpy as np
from turns import ROUNDS, Field, Ready, keep_caches_in, timed

TOKENS = 128
TURN_SECONDS = 0.4
REST_SECONDS = 0.1  # lets the last contender's threads stop spinning


def text_model(auto_class, name, output, **settings):
    import torch
    import transformers

    model = getattr(transformers, auto_class).from_pretrained(name).eval()
    tokens = torch.randint(model.config.vocab_size, (1, TOKENS))
    return (lambda x: getattr(model(x, **settings), output)), tokens


def vit():
    import torch
    import transformers

    model = transformers.AutoModelForImageClassification.from_pretrained("google/vit-base-patch16-224").eval()
    return (lambda x: model(x).logits), torch.randn(1, 3, 224, 224)


def resnet18():
    import torch

    example = runpy.run_path(str(pathlib.Path(__file__).parent.parent / "examples" / "resnet18.py"))
    return example["pretrained"](), torch.randn(1, 3, 224, 224)


# Each gives a function of one tensor, and its argument.
MODELS = {
    "gpt2": lambda: text_model("AutoModelForCausalLM", "openai-community/gpt2", "logits", use_cache=False),
    "bert": lambda: text_model("AutoModel", "google-bert/bert-base-uncased", "last_hidden_state"),
    "vit": vit,
    "resnet18": resnet18,
}


def traced(forward, x):
    """The program that eqsat's back end would be handed, and the arrays that it takes."""
    import dataclasses

    import torch
    from torch._dynamo.backends.common import aot_autograd

    from eqsat.frontends.aten.coverage import decompositions
    from eqsat.frontends.aten.reader import read

    found = []

    def record(module, examples):
        def run(*given):
            inputs = [*given, *(getattr(module, node.target) for node in module.graph.find_nodes(op="get_attr"))]
            reading = read(module.graph, inputs)
            program = dataclasses.replace(reading.program, effects=())  # XLA does not check indices
            found.append((program, [inputs[place].detach().numpy() for place in reading.arguments]))
            return module(*given)

        return run

    torch.compile(forward, backend=aot_autograd(fw_compiler=record, decompositions=decompositions()), fullgraph=True)(x)
    return found[0]


def under_xla(forward, x):
    import jax
    import jax.extend

    from eqsat_codegen import stablehlo

    jax.config.update("jax_enable_x64", True)
    program, arrays = traced(forward, x)
    text, backend = stablehlo.emit(program), jax.extend.backend.get_backend("cpu")
    arguments = [jax.device_put(np.array(array, order="C")) for array in arrays]
    started = time.perf_counter()
    executable = backend.compile_and_load(text, backend.devices()[:1])
    return (lambda: np.asarray(executable.execute(arguments)[0])), started


def under_pytorch(backend):
    def prepare(forward, x):
        import torch

        started = time.perf_counter()
        function = torch.compile(forward, backend=backend) if backend else forward
        return (lambda: function(x)), started

    return prepare


# Each gives a function that runs the model, and the time at which it began to compile.
CONTENDERS = {
    "eager": under_pytorch(None),
    "inductor": under_pytorch("inductor"),
    "xla": under_xla,
    "eqsat": under_pytorch("eqsat"),
}


def share_in_kernels(ready):
    """The part of a call's time that is spent in eqsat's programs, less what they spend calling PyTorch."""
    from unittest import mock

    from eqsat.frontends.aten.calls import TorchCall
    from eqsat.torch_backend import graphs

    spent = []

    def counted(function, sign):
        def call(*args):
            result, seconds = timed(function, *args)
            spent.append(sign * seconds)
            return result

        return call

    for part in (part for graph in graphs() for part in graph.parts if part.latest):
        part.latest.compiled.run = counted(part.latest.compiled.run, 1)
    with mock.patch.object(TorchCall, "__call__", counted(TorchCall.__call__, -1)):
        total = sum(turn(ready))
    left = sorted({name for graph in graphs() for name in graph.in_pytorch})
    return {"share": sum(spent) / total, "in_pytorch": left}


def turn(ready):
    """The time of each call, with that of freeing its result, which `timed` would leave out."""
    times = []
    while len(times) < 3 or sum(times) < TURN_SECONDS:
        started = time.perf_counter()
        ready.call()
        times.append(time.perf_counter() - started)
    return times


def prepare(contender, caches, model):
    keep_caches_in(f"{caches}/{contender}")
    os.environ |= {"TRANSFORMERS_VERBOSITY": "error", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
    import torch

    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    forward, x = MODELS[model]()
    expected = forward(x).numpy()
    run, started = CONTENDERS[contender](forward, x)
    result = run()
    seconds = time.perf_counter() - started
    error = np.abs(np.asarray(result) - expected).max() / np.abs(expected).max()
    return Ready(run, (), None if contender == "eager" else seconds, {"contender": contender, "error": float(error)})


def figures(ready):
    """What a contender reports besides its times."""
    share = share_in_kernels(ready) if ready.notes["contender"] == "eqsat" else {}
    return {"compile": ready.compile_seconds, "error": ready.notes["error"], **share}


def compare(model, names, rounds):
    # Not `empty_caches`, which would hold Inductor to one compile thread.
    with tempfile.TemporaryDirectory() as caches:
        contenders = {name: functools.partial(prepare, name, caches) for name in names}
        with Field(contenders, REST_SECONDS, warm_up=None) as field:
            field.prepare(model)
            turns = field.take_turns(turn, rounds)
            rows = field.take_turns(figures, 1)
    for name, reason in field.failed.items():
        print(f"{model:10}{name:10} failed")
        print(reason, file=sys.stderr)
    return {name: row | {"seconds": statistics.median(itertools.chain(*turns[name]))} for name, [row] in rows.items()}


def show(model, rows):
    others = [row["seconds"] for name, row in rows.items() if name != "eqsat"]
    for name, row in rows.items():
        compiling = "" if row["compile"] is None else f"{row['compile']:.1f}"
        line = f"{model:10}{name:10}{row['seconds'] * 1e3:9.2f}{compiling:>11}{row['error']:10.1e}"
        if name == "eqsat":
            line += f"{row['share']:12.1%}" + (f"{min(others) / row['seconds']:15.2f}x" if others else "")
            line += f"  in PyTorch: {', '.join(row['in_pytorch'])}" * bool(row["in_pytorch"])
        print(line, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--rounds", type=int, choices=range(1, 101), default=ROUNDS, metavar="N", help="turns for each")
    parser.add_argument("--json", type=pathlib.Path, metavar="FILE", help="also write the figures there")
    args = parser.parse_args()
    print(f"{'model':10}{'contender':10}{'ms':>9}{'compile s':>11}{'error':>10}{'in kernels':>12}{'over the best':>16}")
    results = {}
    for model in args.only:
        results[model] = compare(model, args.contenders, args.rounds)
        show(model, results[model])
    if args.json:
        args.json.write_text(json.dumps(results, indent=2))
    return any(len(rows) < len(set(args.contenders)) for rows in results.values())


if __name__ == "__main__":
    raise SystemExit(main())
