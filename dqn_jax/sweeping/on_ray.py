"""A Ray task per run. Ray retries a task whose node dies, and the run resumes from its last save."""

import dataclasses
import logging
import os
import sys
from collections.abc import Sequence
from typing import Any

from dqn_jax.config import Config
from dqn_jax.console import say
from dqn_jax.errors import InputError, Interrupted
from dqn_jax.run import storage
from dqn_jax.run.lock import RunLocked

_RETRIES = 100
_JAX_PLATFORMS = {"tpu": "tpu", "gpu": "cuda", "cpu": "cpu"}


class Preempted(Exception):
    """The run was told to stop and has saved, so it can go on elsewhere."""


def run(configs: Sequence[Config], shared_file: str, address: str, device: str, cpus: int) -> None:
    """`shared_file` is one that the launcher wrote, by which a node knows that it sees the same storage."""
    if address == "local":  # Ray would start a cluster, which asks cloud metadata servers where it is
        raise InputError("--ray_address names a running cluster. For this machine alone, drop the flag.")
    try:
        import ray
    except ImportError:
        raise InputError('--ray_address needs Ray. In the clone, run: pip install ".[ray]"') from None
    try:
        ray.init(address, logging_level=logging.WARNING)
    except (ConnectionError, ValueError) as error:
        raise InputError(f"--ray_address={address}: {error}") from None
    try:
        device, request = resources([node["Resources"] for node in ray.nodes() if node["Alive"]], device, cpus)
        say(f"{len(configs)} runs, each asking Ray for {request}. They wait until a node has that free.")
        # max_calls: a process keeps its accelerator until it ends.
        retrying: dict[str, Any] = {"max_retries": _RETRIES, "retry_exceptions": [Preempted, RunLocked]}
        task = ray.remote(max_calls=1, **retrying, **request)(_train)
        threaded = [dataclasses.replace(each, env_threads=each.env_threads or request["num_cpus"]) for each in configs]
        pending = {task.remote(each, device, os.getcwd(), shared_file): each for each in threaded}
        while pending:
            (done,), _ = ray.wait(list(pending))
            config = pending.pop(done)
            try:
                say(f"Finished {ray.get(done)}.")
            except ray.exceptions.RayError as error:
                say(f"{storage.run_path(config.workdir, config.seed)} failed: {getattr(error, 'cause', error)}")
    finally:
        ray.shutdown()


def resources(nodes: list[dict[str, float]], device: str, cpus: int) -> tuple[str, dict[str, Any]]:
    """The kind of device, and what each task asks for: one chip and its share of the node's cores."""
    if device == "auto":
        device = next((kind for kind in ("tpu", "gpu") if any(node.get(kind.upper()) for node in nodes)), "cpu")
    shares = [node.get("CPU", 0) // node[device.upper()] for node in nodes if node.get(device.upper())]
    chip = {"tpu": {"resources": {"TPU": 1}}, "gpu": {"num_gpus": 1}, "cpu": {}}[device]
    return device, {"num_cpus": cpus or max(1, int(min(shares, default=1))), **chip}  # type: ignore[dict-item]


def _train(config: Config, device: str, directory: str, shared_file: str) -> str:
    import jax

    from dqn_jax.run.launch import train

    jax.config.update("jax_platforms", _JAX_PLATFORMS[device])  # fail, and do not fall back to the CPU
    if not storage.locate(shared_file).exists():
        raise InputError(f"This node cannot see {shared_file}. Put --workdir on shared storage, such as gs://.")
    if os.path.isdir(directory):  # for relative paths to the user's own code
        os.chdir(directory)
        sys.path.insert(0, directory)
    try:
        return str(train(config))
    except Interrupted:
        raise Preempted from None
