"""Trains a small network to tell three spirals apart, with no other framework.

It draws the points, and what the network makes of the whole plane, in network.png.
"""

from itertools import pairwise
from pathlib import Path

import numpy as np

import wootz as wz
from wootz.tools import png


def predict(layers, x):
    for weights, bias in layers[:-1]:
        x = wz.maximum(x @ weights + bias, 0)
    weights, bias = layers[-1]
    return x @ weights + bias


@wz.fuse
def cross_entropy(logits, wanted):
    shifted = logits - wz.stop_gradient(logits).max(axis=-1, keepdims=True)
    return (wz.log(wz.exp(shifted).sum(axis=-1)) - (shifted * wanted).sum(axis=-1)).mean()


def loss(layers, x, wanted):
    return cross_entropy(predict(layers, x), wanted)


def new_layers(widths, rng):
    return [
        [rng.standard_normal((m, n), np.float32) / m**0.5, np.zeros(n, np.float32)]
        for m, n in pairwise(widths)
    ]


def main():
    rng = np.random.default_rng(0)
    labels, radii = np.arange(300) % 3, np.linspace(0.2, 2, 300)
    angles = 2.5 * radii + 2 * np.pi / 3 * labels + 0.15 * rng.standard_normal(300)
    points = np.stack([radii * np.cos(angles), radii * np.sin(angles)], axis=1)
    x, wanted = wz.asarray(points, wz.float32), wz.asarray(np.eye(3)[labels], wz.float32)

    layers = [[*map(wz.asarray, layer)] for layer in new_layers((2, 32, 32, 3), rng)]
    parameters = [p for layer in layers for p in layer]
    velocities = [*map(wz.zeros_like, parameters)]
    for _ in range(200):
        gradients = [g for layer in wz.grad(loss)(layers, x, wanted) for g in layer]
        for parameter, velocity, gradient in zip(parameters, velocities, gradients, strict=True):
            velocity[...] = 0.9 * velocity - 0.1 * gradient
            parameter += velocity

    plane = np.indices((440, 440), np.float32).reshape(2, -1).T.copy() / 100 - 2.2
    colours = np.array([[220, 60, 50], [40, 150, 80], [50, 90, 220]], np.uint8)
    classes = predict(layers, wz.asarray(plane)).numpy().argmax(axis=1)
    picture = 170 + colours[classes.reshape(440, 440)] // 3
    for (i, j), label in zip((100 * points + 220).astype(int), labels, strict=True):
        picture[i - 2 : i + 3, j - 2 : j + 3] = colours[label]
    Path("network.png").write_bytes(png.encode(picture))
    right = np.mean(predict(layers, x).numpy().argmax(axis=1) == labels)
    assert right > 0.97, right
    print(f"the network in network.png has {right:.0%} of the points right, as NumPy says")


if __name__ == "__main__":
    main()
