"""Messages for people. They go to stderr, above any progress bar; stdout is for results."""

import contextlib
import sys

from tqdm import tqdm


def say(message: str) -> None:
    with contextlib.suppress(OSError):  # a lost terminal must not stop a save
        tqdm.write(message, file=sys.stderr)


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.2f} GB"
