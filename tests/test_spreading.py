"""A CPU's update, spread over its cores."""

import subprocess
import sys

import jax
import numpy as np
import pytest
from helpers import assert_same, saved_state

from dqn_jax import Config
from dqn_jax.run import spreading
from dqn_jax.structs import Spec

# In a process of its own, as JAX makes its devices once. With random play, all runs learn from the same frames.
ON_TWO_CORES = """
import shutil, dqn_jax
from helpers import tiny
from dqn_jax.run import devices, trainer

devices.cores, log = lambda: 2, trainer.Trainer._log

def record(self):
    frames, weight = self._state.ring.slots.frame, self._state.learner.params["torso"]["dense0_weight"]
    print(f"{frames.sharding.shard_shape(frames.shape)} {weight.sharding.shard_shape(weight.shape)}")
    log(self)

trainer.Trainer._log = record
flags = dict(env="Breakout", network="nips", frame_size=28, batch_size=32, epsilon=1, optimizer_eps=0.01, log_every=0)
dqn_jax.train(tiny("together", total_steps=110, seeds="0,1", **flags))
dqn_jax.train(tiny("alone", total_steps=110, **flags))
for name, threads in (("spread", 0), ("pooled", 2)):
    dqn_jax.train(tiny(shutil.copytree("alone", name), total_steps=120, learner_threads=threads, **flags))
"""


def test_a_spread_run_equals_itself_among_seeds_and_resumes_as_it_would_in_the_pool(tmp_path):
    done = subprocess.run([sys.executable, "-c", ON_TWO_CORES], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("(400, 392) (128, 128)") == 4 and done.stdout.count("(400, 784) (256, 128)") == 1
    together, alone, spread, pooled = (
        saved_state(tmp_path / name / "seed_0") for name in ("together", "alone", "spread", "pooled")
    )
    assert_same(together, alone)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-6), spread, pooled)
    assert abs(spread["learner.params.torso.conv0_kernel"] - alone["learner.params.torso.conv0_kernel"]).max() > 1e-5


@pytest.mark.parametrize(
    ("changes", "cores", "suits"),
    [
        ({}, 2, True),
        ({"batch_size": 256}, 16, True),
        ({}, 4, False),
        ({"batch_size": 96}, 3, False),
        ({"frame_size": 45}, 2, False),  # each core would hold the whole replay
        ({"network": "mlp"}, 2, False),
        ({"replay": "episodic"}, 2, False),
    ],
)
def test_only_work_that_divides_into_large_shares_is_spread(changes, cores, suits):
    config = Config(**{"network": "nature"} | changes)
    assert spreading.suits(config, Spec((1, config.frame_size, config.frame_size), "uint8", 4), cores) == suits
