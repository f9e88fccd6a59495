"""One training step of a multilayer perceptron: backpropagation written out, then Adam, in place."""

import numpy as np

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8


def loss_and_gradients(params, images, labels):
    depth = len(params) // 2
    activations = [images]
    for layer in range(depth):
        z = activations[-1] @ params[f"w{layer}"] + params[f"b{layer}"]
        activations.append(np.maximum(z, 0) if layer < depth - 1 else z)

    logits = activations.pop()
    logits -= logits.max(axis=1, keepdims=True)
    log_probabilities = logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
    rows = np.arange(len(labels))
    loss = -log_probabilities[rows, labels].mean()

    error = np.exp(log_probabilities)
    error[rows, labels] -= 1
    error /= len(labels)
    gradients = {}
    for layer in reversed(range(depth)):
        gradients[f"w{layer}"] = activations[layer].T @ error
        gradients[f"b{layer}"] = error.sum(axis=0)
        if layer:
            error = error @ params[f"w{layer}"].T
            error[activations[layer] <= 0] = 0
    return loss, gradients


def adam_training(params, first_moments, second_moments, images, labels, step, learning_rate):
    """Update the parameters and the moments, and return the loss before the update."""
    loss, gradients = loss_and_gradients(params, images, labels)
    for name, gradient in gradients.items():
        m, v = first_moments[name], second_moments[name]
        m += (1 - BETA1) * (gradient - m)
        v += (1 - BETA2) * (gradient**2 - v)
        params[name] -= learning_rate * (m / (1 - BETA1**step)) / (np.sqrt(v / (1 - BETA2**step)) + EPSILON)
    return loss


def make_inputs(scale=1.0):
    rng = np.random.default_rng(0)
    batch, *sizes = (max(10, round(n * scale)) for n in (256, 784, 512, 256, 10))
    params = {}
    for layer in range(len(sizes) - 1):
        params[f"w{layer}"] = rng.standard_normal(sizes[layer : layer + 2], np.float32) / sizes[layer] ** 0.5
        params[f"b{layer}"] = np.zeros(sizes[layer + 1], np.float32)
    first_moments = {name: np.zeros_like(value) for name, value in params.items()}
    second_moments = {name: np.full_like(value, 1e-6) for name, value in params.items()}
    images = rng.standard_normal((batch, sizes[0]), np.float32)
    return params, first_moments, second_moments, images, rng.integers(sizes[-1], size=batch), 100, 1e-3
