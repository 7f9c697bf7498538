"""Score or watch a checkpoint. The last line of stdout is a JSON object with the columns of evals.csv.

Usage: python -m dqn_jax.evaluate --run=RUN [--step=N|best] [--episodes=N] [--video=FILE.gif] [--render]
"""

import dataclasses
import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dqn_jax import cli
from dqn_jax.console import say
from dqn_jax.errors import InputError
from dqn_jax.parsers import boolean, choice, integer, number, optional, path
from dqn_jax.settings import Settings, group

_flag = group("Flags")


def _step(text: str) -> int | str | None:
    named = {"best": "best", "latest": None, "": None}
    return named[text.lower()] if text.lower() in named else integer()(text)


@dataclasses.dataclass(frozen=True)
class Options(Settings):
    run: str = _flag("", path, "The run's folder, <workdir>/seed_<N>.")
    step: int | str | None = _flag(None, _step, "A checkpoint's step, or best. Default: the latest.")
    episodes: int | None = _flag(
        None, optional(integer(1, 1_000_000)), "Whole games. Default: the run's --eval_episodes."
    )
    seed: int = _flag(0, integer(), "Picks the games. None of them was played in training.")
    epsilon: float | None = _flag(None, optional(number(0, 1)), "Chance of a random action. Default: the run's.")
    env_backend: str | None = _flag(
        None, optional(choice("envpool", "gymnasium")), "envpool or gymnasium. Default: the run's."
    )
    video: str = _flag("", path, "Write the first game to this GIF.")
    video_scale: float = _flag(1, number(0, 8, above=True), "Size of the GIF against the screen's.")
    show_q: bool = _flag(False, boolean, "Draw the Q values beside the game in the GIF.")
    render: bool = _flag(False, boolean, "Play the games one by one in a window.")


def main(arguments: Sequence[str]) -> None:
    options = cli.parse(arguments, __doc__, Options).read(Options)
    if not options.run:
        raise InputError("--run is missing. Name a run's folder, such as --run=runs/breakout/seed_0.")
    if options.video and (not options.video.lower().endswith(".gif") or not Path(options.video).parent.is_dir()):
        raise InputError(f"--video={options.video}: name a .gif file in a folder that exists.")
    if options.show_q and not options.video:
        raise InputError("--show_q draws into a GIF; add --video=FILE.gif.")
    print(json.dumps(_evaluate(options)))


def _evaluate(options: Options) -> dict[str, Any]:
    from dqn_jax.analysis import playing
    from dqn_jax.analysis.agent import load
    from dqn_jax.envs import names
    from dqn_jax.run import evaluation, video

    started = time.monotonic()
    agent = load(options.run, options.step)  # type: ignore[arg-type]
    env = names.find(agent.config.env, options.env_backend or agent.config.env_backend)
    agent = dataclasses.replace(agent, config=dataclasses.replace(agent.config, env_backend=env.backend))
    window = video.Window(env.name) if options.render else None
    gif, filming = video.Gif(options.video_scale), bool(options.video)
    episodes, max_envs = options.episodes or agent.config.eval_episodes, 1 if window else evaluation.MAX_ENVS
    envs, moments = playing.play(agent, episodes, options.seed, options.epsilon, filming or options.render, max_envs)

    games = []
    for moment in moments:
        games += moment.ended
        if filming or window:
            screen = envs.render()
            if screen is None:
                raise InputError(f"{env.name} has no rgb_array render mode; drop --video and --render.")
            if window:
                window.show(screen)
            if filming:
                q_values = moment.decision.q_values[0] if options.show_q else None
                filming = gif.add(screen, q_values, moment.timestep.last[0])
    if options.video:
        say(f"Writing {gif.frames:,} frames to {options.video}.")
        Path(options.video).write_bytes(gif.encode())
    row = evaluation.summarize(agent.step, time.monotonic() - started, games)
    say(f"step {agent.step:,}: mean {row['mean']:.4g}, median {row['median']:.4g}, deviation {row['stdev']:.3g}")
    return row


if __name__ == "__main__":
    cli.run(main)
