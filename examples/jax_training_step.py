"""Train a small network on two spirals. JAX differentiates the step, and eqsat compiles and runs it."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np

import eqsat

LEARNING_RATE, MOMENTUM, STEPS = 0.05, 0.9, 400


def spirals(count):
    labels = np.arange(count) % 2
    radius = np.linspace(0.2, 2, count)
    angle = 3 * radius + np.pi * labels
    return jnp.asarray(np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1)), jnp.asarray(labels)


def new_layers(widths):
    random = np.random.default_rng(0)
    return [
        {"weights": jnp.asarray(random.normal(0, inputs**-0.5, (inputs, outputs))), "bias": jnp.zeros(outputs)}
        for inputs, outputs in itertools.pairwise(widths)
    ]


def predict(layers, x):
    for layer in layers[:-1]:
        x = jax.nn.gelu(x @ layer["weights"] + layer["bias"])
    return x @ layers[-1]["weights"] + layers[-1]["bias"]


def loss(layers, x, labels):
    return -jnp.take_along_axis(jax.nn.log_softmax(predict(layers, x)), labels[:, None], axis=1).mean()


@jax.jit
def step(layers, velocity, x, labels):
    value, gradient = jax.value_and_grad(loss)(layers, x, labels)
    velocity = jax.tree.map(lambda v, g: MOMENTUM * v + g, velocity, gradient)
    return jax.tree.map(lambda p, v: p - LEARNING_RATE * v, layers, velocity), velocity, value


def main():
    x, labels = spirals(512)
    layers = new_layers([2, 64, 64, 2])
    velocity = jax.tree.map(jnp.zeros_like, layers)

    fast_step = eqsat.optimize(step, layers, velocity, x, labels)
    print(f"the step is {fast_step.report.kernels} kernels")
    for number in range(STEPS):
        if number % 100 == 0:
            ours, theirs = (f(layers, velocity, x, labels)[2] for f in (fast_step, step))
            print(f"step {number:3}: loss {ours:.4f} (XLA: {theirs:.4f})")
        layers, velocity, _ = fast_step(layers, velocity, x, labels)
    print(f"accuracy {(predict(layers, x).argmax(axis=1) == labels).mean():.1%}")


if __name__ == "__main__":
    main()
