"""A bar on a terminal; plain lines anywhere else."""

import sys
import time

from tqdm import tqdm

from dqn_jax.console import say

_SECONDS_PER_LINE = 15


class Progress:
    def __init__(self, done: int, total: int) -> None:
        self._total, self._line = total, (done, time.monotonic())
        self._bar = tqdm(
            initial=done,
            total=total,
            unit=" steps",
            unit_scale=True,
            smoothing=0.05,
            dynamic_ncols=True,
            disable=not sys.stderr.isatty(),
            bar_format="{percentage:3.0f}%|{bar}| {n_fmt}/{total_fmt}{postfix}, {rate_noinv_fmt}, {remaining} left",
        )

    def show(self, done: int, score: float | None) -> None:
        done, score_text = min(done, self._total), "score " + ("-" if score is None else f"{score:.4g}")
        if not self._bar.disable:
            self._bar.set_postfix_str(score_text, refresh=False)
            self._bar.update(done - self._bar.n)
        elif (seconds := time.monotonic() - self._line[1]) >= _SECONDS_PER_LINE:
            rate = (done - self._line[0]) / seconds
            left = tqdm.format_interval((self._total - done) / rate) if rate > 0 else "?"
            say(f"step {done:,}/{self._total:,}  {score_text}  {rate:,.0f} steps/s  {left} left")
            self._line = (done, time.monotonic())

    def close(self) -> None:
        self._bar.close()
