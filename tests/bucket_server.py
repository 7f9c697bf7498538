"""gcp-storage-emulator on a loopback port, with a header that Cloud Storage sends and it does not.

Without x-goog-generation on downloads, tensorstore cannot commit to a checkpoint's manifest a second time, which orbax
does whenever its writes happen not to share one commit.
"""

import sys

from gcp_storage_emulator.handlers import objects

_download = objects.download


def download(request, response, storage, *args, **kwargs):
    _download(request, response, storage, *args, **kwargs)
    if response.status < 300:
        stored = storage.get_file_obj(request.params["bucket_name"], request.params["object_id"])
        response["x-goog-generation"] = stored["generation"]


if __name__ == "__main__":
    objects.download = download
    from gcp_storage_emulator.server import Server  # only now, as its routes keep the handlers that they first see

    Server("127.0.0.1", int(sys.argv[1]), True, "bucket").run()
