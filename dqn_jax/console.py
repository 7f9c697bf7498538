"""Messages for people. They go to stderr, above any progress bar; stdout is for results."""

import sys

from tqdm import tqdm


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.2f} GB"
