"""Winograd's convolution (Lavin and Gray 2016), which needs about half the multiplications of the direct one.

A block of m × m outputs of an r × r kernel takes (m + r − 1)² products. Each is a matrix product of its own over all
the blocks of the batch, small enough for one core's cache.
"""

import functools
import operator
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from dqn_jax.structs import Array

type Matrix = Sequence[Sequence[float]]

# Without these, XLA fuses the sums into the copies around them, which then do not vectorise.
_barrier = jax.lax.optimization_barrier
_gradient_barrier = jax.custom_gradient(lambda x: (x, lambda gradient: (_barrier(gradient),)))

# By (m, r), along one axis: outputs = C ((A inputs) × (B kernel)).
_TRANSFORMS: dict[tuple[int, int], tuple[Matrix, Matrix, Matrix]] = {
    (2, 2): (
        [[1, -1, 0], [0, 1, 0], [0, -1, 1]],
        [[1, 0], [1, 1], [0, 1]],
        [[1, 1, 0], [0, 1, 1]],
    ),
    (3, 2): (
        [[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, -1, 0, 1]],
        [[1, 0], [0.5, 0.5], [0.5, -0.5], [0, 1]],
        [[1, 1, 1, 0], [0, 1, -1, 0], [0, 1, 1, 1]],
    ),
    (2, 3): (
        [[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, -1, 0, 1]],
        [[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]],
        [[1, 1, 1, 0], [0, 1, -1, 1]],
    ),
}


@jax.jit
def convolve(x: Array, kernel: Array) -> Array:
    """NHWC of any type with a 2 × 2 or 3 × 3 HWIO kernel, at stride 1 and without padding."""
    size, _, channels, features = kernel.shape
    height, width = (side - size + 1 for side in x.shape[1:3])
    block = 3 if size == 2 and height % 3 == 0 else 2
    rows, columns = -(-height // block), -(-width // block)
    of_inputs, of_kernel, to_outputs = _TRANSFORMS[block, size]

    inputs = [place.astype(kernel.dtype) for place in _places(x, block, size, rows, columns)]
    taps = jnp.unstack(kernel.reshape(size**2, channels, features))
    pairs = zip(_mix(of_inputs, inputs), _mix(of_kernel, taps), strict=True)
    outputs = _mix(to_outputs, [_barrier(mixed.reshape(-1, channels) @ weights) for mixed, weights in pairs])
    y = _interleave([place.reshape(len(x), rows, columns, features) for place in outputs], block)
    return y[:, :height, :width]


def _mix(matrix: Matrix, places: Sequence[Array]) -> list[Array]:
    """Applies the matrix down and across a square of arrays."""
    terms = (
        [weight * x for weight, x in zip(row.tolist(), places, strict=True) if weight]
        for row in np.kron(matrix, matrix)
    )
    return [_barrier(functools.reduce(operator.add, each)) for each in terms]


def _places(x: Array, block: int, size: int, rows: int, columns: int) -> list[Array]:
    """For each place in a block's square of inputs, its pixel in every block. Neighbouring squares overlap."""
    batch, height, width, _ = x.shape
    x = jnp.pad(x, ((0, 0), (0, (rows + 1) * block - height), (0, (columns + 1) * block - width), (0, 0)))
    x = _barrier(x).reshape(batch, rows + 1, block, columns + 1, block, -1)
    phases = _gradient_barrier([jnp.unstack(row, axis=3) for row in jnp.unstack(x, axis=2)])
    return [
        phases[i % block][j % block][:, i // block : i // block + rows, j // block : j // block + columns]
        for i, j in np.ndindex(block + size - 1, block + size - 1)
    ]


def _interleave(places: Sequence[Array], block: int) -> Array:
    batch, rows, columns, _ = places[0].shape
    x = jnp.stack([jnp.stack(places[i : i + block], axis=3) for i in range(0, block**2, block)], axis=2)
    return _barrier(x.reshape(batch, rows * block, columns * block, -1))
