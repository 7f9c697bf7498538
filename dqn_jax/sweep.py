"""Train seeds × a grid of settings, each setting in its own folder under --workdir. Run it again to finish what
is missing.

Usage: python -m dqn_jax.sweep --flagfile=breakout.flags --seeds=0-7 [--grid=FLAG=A,B ...] [--ray_address=...]
"""

import dataclasses
from collections.abc import Sequence

from dqn_jax import cli, conflicts
from dqn_jax.config import Config
from dqn_jax.parsers import choice, integer, string
from dqn_jax.settings import Settings, group
from dqn_jax.sweeping import grid

_flag = group("Sweep")


@dataclasses.dataclass(frozen=True)
class Options(Settings):
    grid: Sequence[str] = _flag(
        (), string, "FLAG=A,B, or 'FLAG=A;B' for values that hold commas. Repeat for more flags."
    )
    ray_address: str = _flag("", string, "Run on this Ray cluster (auto, or HOST:PORT). Default: on this machine.")
    ray_device: str = _flag(
        "auto", choice("auto", "tpu", "gpu", "cpu"), "Each run gets one: tpu, gpu, cpu; auto: the best."
    )
    ray_cpus: int = _flag(0, integer(), "Cores per run. 0: a node's cores divided among its chips; 1 with no chips.")


def main(arguments: Sequence[str]) -> None:
    line = cli.parse(arguments, __doc__, Options, Config)
    options, base = line.read(Options), line.config()
    settings = grid.expand(base, line.given.get("grid", ()))
    for config in settings.values():
        conflicts.check(config)

    from dqn_jax.sweeping import launcher, local, on_ray

    def execute(configs: Sequence[Config], index: str) -> None:
        if not options.ray_address:
            return local.run(configs)
        runs = [dataclasses.replace(config, seed=seed, seeds=()) for config in configs for seed in config.seeds]
        on_ray.run(runs, index, options.ray_address, options.ray_device, options.ray_cpus)

    launcher.sweep(base.workdir or "runs/sweep", settings, execute)


if __name__ == "__main__":
    cli.run(main)
