"""Whole models on their published weights, under eager PyTorch, Inductor, XLA and eqsat.

    python benchmarks/models.py [--only gpt2 resnet18] [--contenders eager eqsat] [--json FILE]

Each contender has a process of its own and empty caches. They compile one after the other, and then take turns to run.
XLA gets the graph that eqsat gets, before any optimization, as StableHLO; its compile time is XLA's alone, where
Inductor's and eqsat's include PyTorch's tracing. It needs torch, transformers and jax, and downloads 1.4 GB once.
"""

import argparse
import json
import multiprocessing
import os
import pathlib
import runpy
import statistics
import tempfile
import time

import numpy as np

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


def share_in_kernels(run):
    """The part of a call's time that is spent in eqsat's programs, less what they spend calling PyTorch."""
    from unittest import mock

    from eqsat.frontends.aten.calls import TorchCall
    from eqsat.torch_backend import graphs

    spent = []

    def timed(function, sign):
        def call(*args):
            started = time.perf_counter()
            result = function(*args)
            spent.append(sign * (time.perf_counter() - started))
            return result

        return call

    for part in (part for graph in graphs() for part in graph.parts if part.latest):
        part.latest.compiled.run = timed(part.latest.compiled.run, 1)
    with mock.patch.object(TorchCall, "__call__", timed(TorchCall.__call__, -1)):
        total = sum(turn(run))
    left = sorted({name for graph in graphs() for name in graph.in_pytorch})
    return {"share": sum(spent) / total, "in_pytorch": left}


def turn(run):
    times = []
    while len(times) < 3 or sum(times) < TURN_SECONDS:
        started = time.perf_counter()
        run()
        times.append(time.perf_counter() - started)
    return times


def serve(model, contender, caches, pipe):
    """Compile, and then take a turn each time the pipe says True."""
    os.environ |= {"EQSAT_CACHE_DIR": f"{caches}/eqsat", "TORCHINDUCTOR_CACHE_DIR": f"{caches}/inductor"}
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
    pipe.send({"compile": None if contender == "eager" else seconds, "error": float(error)})
    while pipe.recv():
        pipe.send(turn(run))
    pipe.send(share_in_kernels(run) if contender == "eqsat" else {})


def compare(model, contenders, rounds):
    context, rows, pipes, processes = multiprocessing.get_context("spawn"), {}, {}, []
    with tempfile.TemporaryDirectory() as caches:
        for name in contenders:
            near, far = context.Pipe()
            processes.append(context.Process(target=serve, args=(model, name, f"{caches}/{name}", far)))
            processes[-1].start()
            far.close()
            try:
                rows[name], pipes[name] = near.recv(), near
            except EOFError:
                print(f"{model:10}{name:10} failed")
        times = {name: [] for name in pipes}
        for more in [True] * rounds + [False]:
            for name, pipe in pipes.items():
                time.sleep(REST_SECONDS)
                pipe.send(more)
                if more:
                    times[name] += pipe.recv()
                else:
                    rows[name] |= pipe.recv() | {"seconds": statistics.median(times[name])}
        for process in processes:
            process.join()
    return rows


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
    parser.add_argument("--rounds", type=int, choices=range(1, 101), default=5, metavar="N", help="turns for each")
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
