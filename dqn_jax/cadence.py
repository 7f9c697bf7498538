"""When things happen, in steps summed over environments."""

from fractions import Fraction

from dqn_jax.config import Config


class Cadence:
    def __init__(self, config: Config) -> None:
        self.groups = 1 if config.num_envs % 2 else 2
        self.group_size = config.num_envs // self.groups
        self._warmup = config.warmup_steps
        self._rate = 1 / Fraction(config.steps_per_update).limit_denominator()

    def updates_by(self, step: int) -> int:
        return max(0, step - self._warmup) * self._rate.numerator // self._rate.denominator

    def updates_at(self, step: int) -> int:
        """The updates that go with the group's step that begins here."""
        return self.updates_by(step + self.group_size) - self.updates_by(step)


def is_due(period: int, done_at: int, step: int) -> bool:
    """Whether a period has ended since the step `done_at`. A period of 0 never ends."""
    return period > 0 and step // period > done_at // period


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple
