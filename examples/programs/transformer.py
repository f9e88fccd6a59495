"""The forward pass of a small decoder-only transformer, with its weights in nested dicts."""

import numpy as np


def layer_norm(x, gain, bias, eps=1e-5):
    return gain * (x - x.mean(axis=-1, keepdims=True)) / np.sqrt(x.var(axis=-1, keepdims=True) + eps) + bias


def linear(x, weight, bias):
    return x @ weight + bias


def gelu(x):
    return 0.5 * x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x * x * x)))


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def attention(x, block, heads):
    length, width = x.shape
    parts = np.split(linear(x, **block["qkv"]), 3, axis=-1)
    q, k, v = (part.reshape(length, heads, -1).swapaxes(0, 1) for part in parts)
    scores = q @ k.swapaxes(1, 2) / q.shape[-1] ** 0.5
    scores = np.where(np.tri(length, dtype=bool), scores, -np.inf)
    return linear((softmax(scores) @ v).swapaxes(0, 1).reshape(length, width), **block["out"])


def transformer(tokens, params, heads):
    """The logits of the next token at each position."""
    x = params["tokens"][tokens] + params["positions"][: len(tokens)]
    for block in params["blocks"]:
        x = x + attention(layer_norm(x, **block["norm1"]), block, heads)
        x = x + linear(gelu(linear(layer_norm(x, **block["norm2"]), **block["up"])), **block["down"])
    return layer_norm(x, **params["norm"]) @ params["tokens"].T


def make_inputs(scale=1.0):
    rng = np.random.default_rng(0)
    heads, vocabulary, length = 4, max(32, round(2000 * scale)), max(8, round(256 * scale))
    width = heads * max(4, round(64 * scale))

    def normal(*shape):
        return rng.standard_normal(shape, np.float32) * 0.05

    def dense(inputs, outputs):
        return {"weight": normal(inputs, outputs), "bias": normal(outputs)}

    def norm():
        return {"gain": 1 + normal(width), "bias": normal(width)}

    def block():
        mixing = {"norm1": norm(), "qkv": dense(width, 3 * width), "out": dense(width, width)}
        return mixing | {"norm2": norm(), "up": dense(width, 4 * width), "down": dense(4 * width, width)}

    blocks = [block() for _ in range(max(1, round(4 * scale)))]
    params = {"tokens": normal(vocabulary, width), "positions": normal(length, width), "blocks": blocks, "norm": norm()}
    return rng.integers(vocabulary, size=length), params, heads
