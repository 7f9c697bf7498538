"""Times dqn_jax beside its peers, through the command that users run. Needs no network. Prints Markdown.

On a GPU or TPU it also checks the step against the CPU's, and times breakout.flags with 1, 4 and 8 seeds.
Parts that do not fit in --deadline seconds are reported as skipped.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from dqn_jax import Config, cli

HERE = Path(__file__).parent
MATCHED = f"--flagfile={HERE / 'matched.flags'}"
MAIN = [sys.executable, "-m", "dqn_jax.main"]
QUIET = ["--eval_every=0", "--checkpoint_every=0"]
ENVPOOL_ALONE = """
import time, envpool, numpy
pool, actions = envpool.make_gymnasium("Breakout-v5", num_envs=128, batch_size=64, stack_num=1), numpy.ones(64, int)
pool.async_reset()
for call in range(350):
    started = time.monotonic() if call <= 50 else started
    pool.send(actions, pool.recv()[-1]["env_id"])
print(299 * 64 / (time.monotonic() - started))
"""


def output(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()[-1]


def learning_rows(workdir):
    """Each seed's metrics from its first row with updates, so start-up, warm-up and compilation are left out."""
    tables = [map(json.loads, file.read_text().splitlines()) for file in Path(workdir).glob("seed_*/metrics.jsonl")]
    return [[row for row in table if row["updates"]] for table in tables]


def ours(*flags, seeds=1):
    """Returns steps per second over all seeds, and the peak memory in GB."""
    with tempfile.TemporaryDirectory() as workdir, tempfile.TemporaryFile("w+") as log:
        settings = [*flags, *QUIET, "--total_steps=1e9", f"--seeds=0-{seeds - 1}", f"--workdir={workdir}"]
        process = subprocess.Popen([*MAIN, *settings], stdout=log, stderr=log)

        def is_long_enough(rows):
            return rows and rows[-1]["seconds"] - rows[0]["seconds"] >= args.seconds

        while sum(map(bool, map(is_long_enough, tables := learning_rows(workdir)))) < seeds:
            if process.poll() is not None or time.monotonic() > deadline:
                process.kill()
                log.seek(0)
                raise RuntimeError(f"no result in time: {log.read()[-500:]}")
            time.sleep(0.5)
        process.kill()
        peak = os.wait4(process.pid, 0)[2].ru_maxrss * 1024 / 1e9
    return sum((t[-1]["step"] - t[0]["step"]) / (t[-1]["seconds"] - t[0]["seconds"]) for t in tables), peak


def peer(library, env, num_envs, *flags):
    command = [args.peer_python, HERE / "peer.py", library, env, f"--num_envs={num_envs}", f"--seconds={args.seconds}"]
    return float(output(*command, *flags))


def row(what, figure):
    print(f"| {what} | {figure} |", flush=True)


def speed(what, steps_per_second):
    row(what, f"{steps_per_second:,.0f} steps/s")
    return steps_per_second


def matched_work(*flags):
    return ours(MATCHED, f"--log_every={20_000 if on_accelerator else 640}", "--num_envs=64", *flags)


def check():
    row("One step against the CPU's", output(sys.executable, HERE / "check_device.py"))


def matched():
    for game in args.games:
        best = max(
            speed(f"{game}: Stable-Baselines3, 1 environment", peer("sb3", game, 1)),
            speed(f"{game}: Stable-Baselines3, 64 environments", peer("sb3", game, 64)),
            speed(f"{game}: Stable-Baselines3, 16 subprocesses", peer("sb3", game, 16, "--subprocesses")),
        )
        for num_envs in (16, 128):
            rate = matched_work(f"--env={game}", f"--num_envs={num_envs}")[0]
            row(f"{game}: dqn_jax, {num_envs} environments", f"{rate:,.0f} steps/s, {rate / best:.2f}× the peer's best")


def peer_score():
    flags = ["sb3", "Breakout", "--num_envs=16", "--score", "--seconds=480"]
    row("Breakout: Stable-Baselines3's last 100 games at 8 min", output(args.peer_python, HERE / "peer.py", *flags))


def replay():
    for capacity, kind in ((10_000, "uniform"), (1_000_000, "uniform"), (1_000_000, "prioritized")):
        rate, peak = matched_work(f"--replay_capacity={capacity}", f"--replay={kind}")
        row(
            f"Breakout: {kind} replay of {capacity:,}", f"{rate:,.1f} steps/s, {peak:.2f} GB of host memory at the peak"
        )


def cartpole():
    """2 × 100 hidden, batch 32, an update per step."""
    settings = ["--flagfile=cartpole.flags", MATCHED, "--env=CartPole-v1", "--network=mlp", "--steps_per_update=1"]
    rate = speed("CartPole: dqn_jax, 16 environments", ours(*settings, "--log_every=10_000")[0])
    for library, name in (("sb3", "Stable-Baselines3"), ("sbx", "SBX")):
        best = max(speed(f"CartPole: {name}, {n} environment(s)", peer(library, "CartPole-v1", n)) for n in (1, 16))
        row(f"CartPole: dqn_jax against {name}'s best", f"{rate / best:.2f}×")


def flagship():
    limit = speed("envpool alone, 128 environments", float(output(sys.executable, "-c", ENVPOOL_ALONE)))
    rate = ours("--flagfile=breakout.flags")[0]
    row("breakout.flags", f"{rate:,.0f} steps/s, {rate / limit:.0%} of envpool alone")


def command_seconds(*flags):
    with tempfile.TemporaryDirectory() as workdir:
        started = time.monotonic()
        subprocess.run([*MAIN, *flags, f"--workdir={workdir}"], capture_output=True, check=True)
        return time.monotonic() - started


def records():
    """The short presets as shipped, and with no evaluation, GIF, log row or save but the last."""
    for preset in ("cartpole", "pendulum", "pendulum_naf", "coin", "pendulum_pixels"):
        flag = f"--flagfile={preset}.flags"
        command_seconds(flag, "--total_steps=4000", "--anneal_steps=" + length_of(flag))  # fills the compilation cache
        shipped, bare = command_seconds(flag), command_seconds(flag, *QUIET, "--log_every=0")
        row(f"{preset}.flags", f"{shipped:.1f} s, and {bare:.1f} s without records: {1 - bare / shipped:.0%}")


def length_of(*flags):
    return str(cli.parse(flags, "", Config).config().total_steps)


def seeds():
    """Several seeds in one process: as a rate on an accelerator, and against separate commands on a CPU."""
    if on_accelerator:
        for count in (1, 4, 8):
            # Half the replay, as a seed that had to wait for memory would never start.
            rate = ours("--flagfile=breakout.flags", "--replay_capacity=500_000", seeds=count)[0]
            speed(f"breakout.flags, {count} seed(s) together", rate)
        return

    for count, flags in (
        (16, ["--flagfile=cartpole.flags"]),
        (2, ["--flagfile=breakout_cpu.flags", "--total_steps=25_000", *QUIET]),
    ):
        alone = sum(command_seconds(*flags, f"--seed={seed}") for seed in range(2)) / 2
        together = command_seconds(*flags, f"--seeds=0-{count - 1}")
        row(f"{count} seeds of `{' '.join(flags)}`", f"{together:.0f} s together, {count} × {alone:.1f} s one by one")


PARTS = {part.__name__: part for part in (check, matched, flagship, seeds, replay, cartpole, records, peer_score)}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--peer_python", default=sys.executable, help="a Python that has experiments/bench/peers.txt")
parser.add_argument("--parts", nargs="+", choices=PARTS, help="default: the first four; on a CPU, matched and cartpole")
parser.add_argument("--games", nargs="+", default=["Breakout"])
parser.add_argument(
    "--seconds", type=float, help="the least that each timing lasts; default 15, or 5 on an accelerator"
)
parser.add_argument("--deadline", type=float, help="default: 570 on an accelerator, none on a CPU")
args = parser.parse_args()

started = time.monotonic()
device = output(
    sys.executable, "-c", "import jax; d = jax.devices()[0]; print(f'{d.device_kind}, jax {jax.__version__}')"
)
on_accelerator = not device.startswith("cpu")
args.seconds = args.seconds or (5 if on_accelerator else 15)
deadline = started + (args.deadline or (570 if on_accelerator else float("inf")))
print(f"| {device}, {os.cpu_count()} cores | |\n| --- | --- |")
complete = True
for name in args.parts or (list(PARTS)[:4] if on_accelerator else ("matched", "cartpole")):
    try:
        if time.monotonic() > deadline - 30:
            raise RuntimeError("out of time")
        PARTS[name]()
    except (RuntimeError, subprocess.CalledProcessError) as error:
        row(name, f"skipped: {error!r}")
        complete = False
sys.exit(0 if complete else 1)
