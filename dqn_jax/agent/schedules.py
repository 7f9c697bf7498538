"""Schedules in optax's style: functions from a count to a value."""

from collections.abc import Sequence

import jax.numpy as jnp
import optax


def piecewise_linear(points: Sequence[tuple[float, float]]) -> optax.Schedule:
    """Straight lines between (count, value) points. The first and the last value hold beyond them."""
    counts, values = zip(*points, strict=True)
    return lambda count: jnp.interp(count, jnp.array(counts, jnp.float32), jnp.array(values, jnp.float32))
