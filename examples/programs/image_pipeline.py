"""Tone-map a photograph, sharpen it, and darken its edges like a drawing."""

import numpy as np

LUMA = np.array([0.299, 0.587, 0.114], np.float32)
BINOMIAL = np.array([1, 4, 6, 4, 1], np.float32) / 16
TO_LINEAR = (np.arange(256, dtype=np.float32) / 255) ** 2.2


def blur(image):
    height, width = image.shape[:2]
    padded = np.pad(image, ((2, 2), (2, 2), (0, 0)), mode="edge")
    rows = sum(weight * padded[i : i + height] for i, weight in enumerate(BINOMIAL))
    return sum(weight * rows[:, i : i + width] for i, weight in enumerate(BINOMIAL))


def sobel(grey):
    g = np.pad(grey, 1, mode="reflect")
    across = g[:, 2:] - g[:, :-2]
    down = g[2:] - g[:-2]
    return np.hypot(across[:-2] + 2 * across[1:-1] + across[2:], down[:, :-2] + 2 * down[:, 1:-1] + down[:, 2:])


def image_pipeline(photo, exposure, sharpness, edge_threshold=0.9):
    """From uint8 RGB to uint8 RGB."""
    image = TO_LINEAR[photo] * exposure
    image /= 1 + image
    image += sharpness * (image - blur(image))
    edges = sobel((image * LUMA).sum(axis=-1))
    image *= (1 - np.minimum(edges / edge_threshold, 1) * 0.5)[..., None]
    return (np.sqrt(np.clip(image, 0, 1)) * 255 + 0.5).astype(np.uint8)


def make_inputs(scale=1.0):
    shape = max(12, round(1080 * scale)), max(16, round(1920 * scale)), 3
    return np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8), 1.8, 0.6
