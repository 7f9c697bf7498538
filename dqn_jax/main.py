"""Train a DQN. The same command continues an unfinished run.

Usage: python -m dqn_jax.main --flagfile=breakout.flags [--flag=value ...]
"""

from collections.abc import Sequence

import dqn_jax
from dqn_jax import cli, flagfiles


def main(arguments: Sequence[str]) -> None:
    usage = f"{__doc__}\nPresets: {', '.join(flagfiles.preset_names())}"
    config = cli.parse(arguments, usage, dqn_jax.Config).config()
    runs = dqn_jax.train(config)
    if not config.dry_run:
        print(*(runs if isinstance(runs, list) else [runs]), sep="\n")


if __name__ == "__main__":
    cli.run(main)
