"""Curves, intervals and a table across runs, grouped by the flags that differ. The table also goes to stdout.

Usage: python -m dqn_jax.report --out=DIR WORKDIR...
"""

import dataclasses
import re
from collections.abc import Sequence

from dqn_jax import cli
from dqn_jax.console import say
from dqn_jax.errors import InputError
from dqn_jax.parsers import boolean, choice, number, optional, path
from dqn_jax.settings import Settings, group

_flag = group("Flags")
_SCORES = {"training": "mean score of the last 100 games", "evaluation": "mean score in evaluation"}


@dataclasses.dataclass(frozen=True)
class Options(Settings):
    out: str = _flag("", path, "The folder for summary.md, summary.csv and a PNG per environment.")
    metric: str = _flag("training", choice(*_SCORES), "The score: training (the last 100 games) or evaluation.")
    score: float | None = _flag(None, optional(number()), "Also give the steps and the time to reach this score.")
    compare_protocols: bool = _flag(False, boolean, "Show runs of different protocols as separate settings.")


def main(arguments: Sequence[str]) -> None:
    line = cli.parse(arguments, __doc__, Options, positional=True)
    options = line.read(Options)
    if not options.out or not line.positional:
        raise InputError("Name the output folder and at least one workdir: --out=DIR WORKDIR...")

    from dqn_jax.analysis import cohorts, plots, summary
    from dqn_jax.run import storage

    groups = cohorts.gather(line.positional, options.metric == "evaluation", options.compare_protocols)
    table, normalised = summary.by_setting(groups, options.score), summary.human_normalised(groups)
    text = (
        f"Final {_SCORES[options.metric]}; low and high bound the mean's 95% interval.\n\n{summary.as_markdown(table)}"
    )
    files: dict[str, str | bytes] = {"summary.csv": table.to_csv(index=False)}
    if len(normalised):
        text += f"\nHuman-normalised across games (0 is random play, 1 is human).\n\n{summary.as_markdown(normalised)}"
        files["human_normalised.csv"] = normalised.to_csv(index=False)
    files["summary.md"] = text
    for env in {cohort.env for cohort in groups if cohort.runs}:
        name = re.sub(r"[^\w-]+", "_", env) + ".png"
        files[name] = plots.draw([cohort for cohort in groups if cohort.env == env], _SCORES[options.metric])
    try:
        for name, contents in files.items():
            storage.write_whole(storage.locate(options.out) / name, contents)
    except OSError as error:
        raise InputError(f"Cannot write to --out={options.out}: {error}") from None
    print(text, end="")
    say(f"Wrote {', '.join(sorted(files))} to {options.out}.")


if __name__ == "__main__":
    cli.run(main)
