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
    outputs = _mix(to_outputs, [_product(mixed.reshape(-1, channels), weights) for mixed, weights in pairs])
    y = _interleave([place.reshape(len(x), rows, columns, features) for place in outputs], block)
    return y[:, :height, :width]


def _mix(matrix: Matrix, places: Sequence[Array]) -> list[Array]:
    """Applies the matrix down and across a square of arrays."""
    terms = (
        [weight * x for weight, x in zip(row.tolist(), places, strict=True) if weight]
        for row in np.kron(matrix, matrix)
    )
    return [_barrier(functools.reduce(operator.add, each)) for each in terms]


@jax.custom_vjp
def _product(x: Array, weights: Array) -> Array:
    return _barrier(x @ weights)


def _product_backward(saved: tuple[Array, Array], dy: Array) -> tuple[Array, Array]:
    """Transposes `dy`, which is narrower than `x`."""
    (x, weights), dy = saved, _barrier(dy)
    return dy @ _barrier(weights.T), _barrier(dy.T @ x).T


_product.defvjp(lambda *inputs: (_product(*inputs), inputs), _product_backward)


def _places(x: Array, block: int, size: int, rows: int, columns: int) -> list[Array]:
    """For each place in a block's square of inputs, its pixel in every block. Neighbouring squares overlap."""
    phases = _phases(_barrier(_padded(x, rows * block + size - 1, columns * block + size - 1)), block)
    return [
        phases[i % block * block + j % block][:, i // block : i // block + rows, j // block : j // block + columns]
        for i, j in np.ndindex(block + size - 1, block + size - 1)
    ]


@functools.partial(jax.custom_vjp, nondiff_argnums=(1,))
def _phases(x: Array, block: int) -> list[Array]:
    """Every block-th pixel, from each offset. The gradient of such slices is slow, so it is given."""
    return [jax.lax.slice(x, (0, i, j, 0), x.shape, (1, block, block, 1)) for i, j in np.ndindex(block, block)]


def _interleave(phases: Sequence[Array], block: int) -> Array:
    """Undoes `_phases`."""
    batch, rows, columns, _ = phases[0].shape
    padded = _barrier([_padded(x, rows, columns) for x in phases])
    x = jnp.stack([jnp.stack(padded[i : i + block], axis=3) for i in range(0, block**2, block)], axis=2)
    height, width = sum(x.shape[1] for x in phases[::block]), sum(x.shape[2] for x in phases[:block])
    return _barrier(x.reshape(batch, rows * block, columns * block, -1))[:, :height, :width]


_phases.defvjp(lambda x, block: (_phases(x, block), None), lambda block, _, phases: (_interleave(phases, block),))


def _padded(x: Array, height: int, width: int) -> Array:
    return jnp.pad(x, ((0, 0), (0, height - x.shape[1]), (0, width - x.shape[2]), (0, 0)))
