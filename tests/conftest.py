import os
import tempfile

# Set before JAX is imported, and inherited by the commands that tests start.
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["PYTHONPATH"] = os.pathsep.join([os.path.dirname(__file__), os.path.dirname(os.path.dirname(__file__))])
if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
    _cache = tempfile.TemporaryDirectory()
    os.environ |= {"JAX_COMPILATION_CACHE_DIR": _cache.name, "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0.1"}

import jax
import pytest
from helpers import tiny

import dqn_jax

jax.devices()  # fixes their number at one, whichever test trains first


@pytest.fixture(scope="session")
def cartpole_run(tmp_path_factory):
    """A finished run. Tests that write to it work on a copy."""
    return dqn_jax.train(
        tiny(tmp_path_factory.mktemp("cartpole"), eval_every=200, checkpoint_every=200, video_scale=0.1)
    )
