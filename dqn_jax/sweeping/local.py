"""One setting after another, each as a process that trains its seeds together."""

import signal
import subprocess
import sys
from collections.abc import Sequence

from dqn_jax.config import Config
from dqn_jax.errors import Interrupted
from dqn_jax.run.supervisor import on_signals


def run(configs: Sequence[Config]) -> None:
    """A setting's failure does not stop the others. A signal is passed on, so that the runs save."""
    signals: list[int] = []
    children: list[subprocess.Popen] = []

    def pass_on(number: int, _: object) -> None:
        signals.append(number)
        for child in children:
            child.send_signal(signal.SIGTERM)  # a second SIGINT, after the terminal's, would cut the save short

    with on_signals(pass_on):
        for config in configs:
            # Switches have no empty form, and are unset by default.
            flags = [f"--{name}={text}" for name, text in config.texts().items() if getattr(config, name) is not None]
            children[:] = [subprocess.Popen([sys.executable, "-m", "dqn_jax.main", *flags], stdout=sys.stderr)]
            children[0].wait()
            if signals:
                raise Interrupted(signals[0])
