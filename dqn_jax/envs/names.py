"""From the text of --env to a backend and its id for the environment."""

import re
from typing import NamedTuple

import gymnasium

from dqn_jax import user_code
from dqn_jax.errors import InputError, suggestion


class EnvName(NamedTuple):
    name: str  # canonical, and accepted by `find` again
    backend: str
    atari: bool = False
    sticky_actions: float = 0.0


def find(env: str, backend: str) -> EnvName:
    source, _, env_id = env.rpartition(":")
    if source:
        if backend == "envpool":
            raise InputError(f"--env={env} is a gymnasium environment; drop --env_backend=envpool.")
        user_code.load(source, f"--env={env}")
        return EnvName(f"{source}:{_match(env, env_id, {'gymnasium': list(gymnasium.registry)}).name}", "gymnasium")

    from envpool.registration import registry  # slow to import

    games = [name.removesuffix("-v5") for name, spec in registry.specs.items() if spec[0] == "envpool.atari"]
    bare = re.sub(r"^ale/|(-v5|noframeskip-v4)$|[_ ]", "", env.lower())
    if game := next((game for game in games if game.lower() == bare), None):
        sticky_actions = 0.25 if env.lower().startswith("ale/") else 0.0
        return EnvName(game, "envpool" if backend == "auto" else backend, True, sticky_actions)

    ids = {
        "envpool": [name for name, spec in registry.specs.items() if spec[0] != "envpool.atari"],
        "gymnasium": [name for name, spec in gymnasium.registry.items() if "ale_py" not in str(spec.entry_point)],
    }
    return _match(env, env, {name: known for name, known in ids.items() if backend in ("auto", name)}, games)


def _match(env: str, env_id: str, ids: dict[str, list[str]], games: list[str] | None = None) -> EnvName:
    for backend, names in ids.items():
        for name in names:
            if name.lower() == env_id.lower():
                return EnvName(name, backend)
    known = [*(games or ()), *(name for names in ids.values() for name in names)]
    hint = suggestion(env_id.removeprefix("ALE/"), known) or " For your own, write --env=my_module:MyEnv-v0."
    raise InputError(f"--env={env}: no such environment in {' or '.join(ids)}.{hint}")
