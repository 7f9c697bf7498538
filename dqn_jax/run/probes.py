"""The results of the user's own functions on fixed random inputs.

They find a faulty function before anything is written, and show on resuming that it has been changed.
"""

from collections.abc import Callable

import chex
import jax
import numpy as np

from dqn_jax import build
from dqn_jax.agent.targets import Estimates
from dqn_jax.config import Config
from dqn_jax.envs.group import blank_timestep
from dqn_jax.errors import InputError
from dqn_jax.structs import Array, Spec, Transition, Tree

_ROWS = 64


def reward(config: Config, spec: Spec) -> list[float]:
    if not config.reward_fn:
        return []
    blank = blank_timestep(spec, _ROWS)
    timestep = _scrambled(blank)
    fields = ", ".join(["reward", "action", "terminated", "observation", *blank.extras])
    return _results(
        build.reward(config),
        timestep._replace(first=blank.first, reward=timestep.reward - 1),
        f"--reward_fn={config.reward_fn}",
        f"of one argument with the fields {fields}",
    )


def loss(config: Config, spec: Spec) -> list[float]:
    if not config.loss_fn:
        return []
    head, function = build.network(config, spec, "cpu").head, build.loss(config)
    outputs, _ = jax.eval_shape(head.init_with_output, jax.random.PRNGKey(0), np.zeros((_ROWS, 2)))
    blank = blank_timestep(spec, _ROWS)
    estimates, (action, rewards) = _scrambled((Estimates(*[outputs] * 4), (blank.action, blank.reward)))
    transition = Transition(action % 2, rewards - 1, (np.arange(_ROWS) % 3 > 0) * np.float32(0.9))

    def both_results(inputs: Tree) -> Array:
        value, error = function(head, *inputs)
        chex.assert_shape([value, error], (), custom_message="the loss and the error must each be one number")
        return value + error

    return _results(
        jax.vmap(both_results),
        (estimates, transition),
        f"--loss_fn={config.loss_fn}",
        "of (head, estimates, transition) that returns a loss and an error",
    )


def _scrambled(tree: Tree) -> Tree:
    random = np.random.RandomState(0)  # its stream is frozen for good
    return jax.tree.map(lambda x: random.randint(256 if x.dtype == np.uint8 else 3, size=x.shape).astype(x.dtype), tree)


def _results(function: Callable[[Tree], Array], inputs: Tree, flag: str, signature: str) -> list[float]:
    try:
        return jax.jit(function)(inputs).tolist()
    except Exception as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"{flag} failed: {type(error).__name__}: {cause}\n"
            f"It must be a pure JAX function (jnp.where in place of `if`) {signature}."
        ) from error
