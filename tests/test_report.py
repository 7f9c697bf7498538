import dataclasses
import json

import numpy as np
import pandas
import pytest
from PIL import Image
from scipy import stats

from dqn_jax import Config, InputError, report
from dqn_jax.analysis import statistics, summary
from dqn_jax.run import manifest, storage
from dqn_jax.structs import Spec


def write_run(workdir, seed, final, rows=10, episodes=50, **flags):
    """A run whose score rises evenly to `final` over 10 rows, of which it has logged `rows`."""
    run = storage.run_path(workdir, seed)
    config = dataclasses.replace(Config(total_steps=1000), seed=seed, **flags)
    manifest.Manifest(config, Spec((1,), "uint8", 2, atari=True), saved_step=100 * rows, finished=rows == 10).write(run)
    lines = [
        {"step": 100 * i, "seconds": 2.0 * i, "updates": i, "loss": 1 / i, "q_mean": i, "score": final * i / 10}
        for i in range(1, rows + 1)
    ]
    (run / "metrics.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    (run / "episodes.csv").write_text(
        "step,score,length\n" + "".join(f"{i},1.0,{i % 90}\n" for i in range(episodes * bool(rows)))
    )


def summarise(tmp_path, *flags):
    report.main([f"--out={tmp_path}/out", f"{tmp_path}/runs", *flags])
    return pandas.read_csv(tmp_path / "out/summary.csv", index_col="setting", dtype={"missing": str, "unfinished": str})


def test_the_table_agrees_with_scipy_and_marks_what_is_incomplete(tmp_path):
    finals = [10, 20, 30, 40, 100]
    for seed, final in enumerate(finals):
        write_run(tmp_path / "runs/a", seed, final)
    for seed, rows in enumerate([10, 4, 0]):
        write_run(tmp_path / "runs/b", seed, 50 + 10 * seed, rows, double=False)
    (tmp_path / "runs/sweep.json").write_text(json.dumps({"n_step=3": [0, 1]}))
    table = summarise(tmp_path, "--score=15")
    whole, partial = table.loc["double=true"], table.loc["double=false"]
    low, high = stats.ttest_1samp(finals, 0).confidence_interval()
    np.testing.assert_allclose(whole[["seeds", "mean", "iqm", "low", "high"]].astype(float), [5, 40, 30, low, high])
    assert whole[["reached", "steps_to_score", "seconds_to_score"]].tolist() == [4, 500, 10]
    assert partial[["seeds", "step", "mean", "unfinished", "missing"]].tolist() == [2, 400, 22, "1", "2 3 4"]
    assert table.loc["n_step=3", "missing"] == "0 1"
    assert Image.open(tmp_path / "out/Breakout.png").width == 1200


def test_one_real_run_has_no_interval(cartpole_run, tmp_path, capsys):
    report.main(["--out", str(tmp_path), str(cartpole_run), "--metric=evaluation"])
    (row,) = pandas.read_csv(tmp_path / "summary.csv").itertuples()
    assert row.mean == pandas.read_csv(cartpole_run / "evals.csv")["mean"].iloc[-1] and np.isnan(row.low)
    assert capsys.readouterr().out == (tmp_path / "summary.md").read_text()


def test_protocols_and_twins_are_not_pooled(tmp_path):
    write_run(tmp_path / "runs/a", 0, 1)
    write_run(tmp_path / "runs/b", 1, 1, eval_epsilon=0.05)
    with pytest.raises(InputError, match="eval_epsilon"):
        summarise(tmp_path)
    assert summarise(tmp_path, "--compare_protocols").seeds.tolist() == [1, 1]
    write_run(tmp_path / "runs/c", 0, 1)
    with pytest.raises(InputError, match="one seed of one setting"):
        summarise(tmp_path, "--compare_protocols")


def test_games_are_normalised_by_human_scores(tmp_path):
    for env, finals in (("Breakout", [30.5, 59.3]), ("Pong", [-20.7, 14.6])):  # 1 and 2; 0 and 1
        for seed, final in enumerate(finals):
            write_run(tmp_path / "runs" / env, seed, final, env=env)
    summarise(tmp_path)
    (row,) = pandas.read_csv(tmp_path / "out/human_normalised.csv").itertuples()
    np.testing.assert_allclose(
        [row.games, row.mean, row.median, row.iqm, row.mean_low, row.mean_high], [2, 1, 1, 1, 0.5, 1.5]
    )


def test_the_bootstrap_approaches_the_normal_interval():
    games = list(np.random.default_rng(0).normal([[0], [5]], [[1], [2]], (2, 400)))
    mean, low, high = statistics.aggregate("mean", games)
    half = 1.96 * np.hypot(*map(stats.sem, games)) / 2
    np.testing.assert_allclose([mean - low, high - mean], half, rtol=0.1)


def test_users_text_stays_text(tmp_path):
    for seed, name in enumerate(["$\\oops$|<b>.py:f", "plain.py:f"]):
        write_run(tmp_path / "runs", seed, 1, reward_fn=name)
    assert "reward_fn=$\\oops$|<b>.py:f" in summarise(tmp_path).index
    assert summary.as_markdown(pandas.DataFrame({"a": ["n_step|<b>*"]})).splitlines()[2] == r"| n_step\|\<b\>\* |"
