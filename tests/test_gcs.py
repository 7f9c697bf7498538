"""A gs:// workdir, against a storage emulator on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import urllib.request

import pytest
from helpers import finish, start, tiny_flags, wait_for


@pytest.fixture
def gcs(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url, nowhere = f"http://127.0.0.1:{port}", "127.0.0.1:9"
    server = subprocess.Popen(
        [sys.executable, "-m", "bucket_server", str(port)], cwd=tmp_path, stderr=subprocess.DEVNULL
    )

    def objects():
        try:
            with urllib.request.urlopen(f"{url}/storage/v1/b/bucket/o") as reply:
                return [item["name"] for item in json.load(reply).get("items", [])] or [""]
        except OSError:
            return []

    wait_for(objects, server)
    env = {
        **{"STORAGE_EMULATOR_HOST": url, "TENSORSTORE_GCS_HTTP_URL": url, "TENSORSTORE_GCS_BACKEND": "gcs"},
        # No client may look for credentials or a metadata server.
        **{"FSSPEC_GCS": '{"token": "anon"}', "GOOGLE_AUTH_TOKEN_FOR_TESTING": "none", "NO_GCE_CHECK": "true"},
        **{"GOOGLE_APPLICATION_CREDENTIALS": os.fspath(tmp_path / "absent.json"), "GOOGLE_CLOUD_PROJECT": "test"},
        **{"GCE_METADATA_ROOT": nowhere, "GCE_METADATA_HOST": nowhere, "GCE_METADATA_IP": nowhere},
        "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
    }
    yield env, objects
    server.kill()
    server.wait()


def test_a_run_in_a_bucket_is_stopped_resumed_evaluated_and_reported(gcs, tmp_path):
    env, objects = gcs
    flags = tiny_flags("gs://bucket/run", checkpoint_every=200, eval_every=200, keep_checkpoints=1)
    process = start("main", *flags, "--total_steps=1e8", env=env)
    wait_for(lambda: "run/seed_0/resume/1/progress.json" in objects(), process)
    process.terminate()
    finish(process, 128 + signal.SIGTERM)
    out, err = finish(start("sweep", *flags, "--total_steps=1200", env=env))
    assert "finished" in out and "Resuming gs://bucket/run/seed_0" in err
    assert len({name.split("/")[3] for name in objects() if "/resume/" in name} - {""}) == 1
    assert len({name.split("/")[3] for name in objects() if "/checkpoints/" in name} - {""}) <= 2
    assert "run/seed_0/.lock" not in objects()
    assert json.loads(finish(start("evaluate", "--run=gs://bucket/run/seed_0", env=env))[0])["step"] == 1200
    assert "| 1 | 1,200 |" in finish(start("report", f"--out={tmp_path}", "gs://bucket/run", env=env))[0]


def test_the_emulator_takes_a_second_commit(gcs):
    """Otherwise the test above would fail now and then."""
    code = """
import tensorstore
for key in (b"a", b"b"):
    store = tensorstore.KvStore.open({"driver": "ocdbt", "base": "gs://bucket/db/"}).result()
    store[key] = b"1"
print(len(store.list().result()))
"""
    assert subprocess.check_output([sys.executable, "-c", code], env=os.environ | gcs[0], text=True) == "2\n"
