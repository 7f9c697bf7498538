"""Train a DQN. The same command continues an unfinished run.

Usage: python -m dqn_jax.main --flagfile=breakout.flags [--flag=value ...]
"""

import dataclasses
from collections.abc import Sequence

import dqn_jax
from dqn_jax import cli, conflicts, flagfiles
from dqn_jax.parsers import boolean
from dqn_jax.settings import Settings, group

_flag = group("Presets")


@dataclasses.dataclass(frozen=True)
class Options(Settings):
    list_presets: bool = _flag(False, boolean, "Print the shipped flagfiles, and stop.")


def main(arguments: Sequence[str]) -> None:
    line = cli.parse(arguments, __doc__, Options, dqn_jax.Config)
    if line.read(Options).list_presets:
        print("".join(f"{name:<24}{summary}\n" for name, summary in flagfiles.presets().items()), end="")
        return
    config = line.config()
    conflicts.check(config)  # before the slow import of `train`
    runs = dqn_jax.train(config)
    if not config.dry_run:
        print(*(runs if isinstance(runs, list) else [runs]), sep="\n")


if __name__ == "__main__":
    cli.run(main)
