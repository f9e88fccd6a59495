"""GPT-2 continues a text, compiled by eqsat.

    python examples/gpt2.py ["A prompt"] [--tokens 24]

It needs torch and transformers, and downloads 550 MB of weights once.
"""

import argparse
import time

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from eqsat.torch_backend import graphs

WEIGHTS = "openai-community/gpt2"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("prompt", nargs="?", default="The best way to learn how a compiler works is")
    parser.add_argument("--tokens", type=int, default=24, help="how many to add")
    args = parser.parse_args()
    tokenizer, model = AutoTokenizer.from_pretrained(WEIGHTS), AutoModelForCausalLM.from_pretrained(WEIGHTS).eval()
    prompt = tokenizer(args.prompt).input_ids or [tokenizer.bos_token_id]
    if not 0 < args.tokens <= model.config.n_positions - len(prompt):
        parser.error(f"--tokens must be from 1 to {model.config.n_positions - len(prompt)} for this prompt")

    def next_token(tokens, last):
        hidden = model.transformer(tokens, use_cache=False).last_hidden_state
        return model.lm_head(hidden[0, last]).argmax()

    def generate(step):
        # Each new length would compile again, so the text grows inside one buffer. No token attends to a later one.
        tokens = torch.tensor([prompt + [0] * args.tokens])
        for position in range(len(prompt), tokens.shape[1]):
            tokens[0, position] = step(tokens, torch.tensor([position - 1]))
        return tokenizer.decode(tokens[0])

    compiled = torch.compile(next_token, backend="eqsat")
    with torch.no_grad():
        for name, step in (("eqsat, compiling", compiled), ("eqsat", compiled), ("eager PyTorch", next_token)):
            started = time.perf_counter()
            text = generate(step)
            print(f"{name} ({time.perf_counter() - started:.1f} s):\n{text}\n")
    print(*graphs(), sep="\n")


if __name__ == "__main__":
    main()
