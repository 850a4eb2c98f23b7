"""The mirror on object stores. Real clients run in a network namespace, against loopback."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from pyarrow import fs

from agogo_dist import AgogoError
from agogo_dist.storage import remote_directory
from agogo_dist.storage.mirror import Mirror
from agogo_dist.storage.remote_directory import RemoteDirectory
from agogo_dist.storage.run_directory import RunDirectory
from helpers.isolation import run_isolated


class ForbiddenHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(403)

    do_HEAD = do_GET


@contextmanager
def serve_forbidden():
    with ThreadingHTTPServer(("127.0.0.1", 0), ForbiddenHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@run_isolated
def test_azure_errors_hide_the_token_and_gcs_stops_retrying(monkeypatch):
    with serve_forbidden() as address:
        uri = f"abfs://account@{address}/container/run?enable_tls=false"
        with pytest.raises(AgogoError, match="403") as caught:
            RemoteDirectory(f"{uri}&sv=2024-11-04&sig=hunter2%2B%2Fhunter2%3D").list_sizes()
    assert uri in str(caught.value)
    assert "hunter2" not in str(caught.value)

    monkeypatch.setattr(remote_directory, "GCS_RETRY_SECONDS", 1)
    uri = f"gs://anonymous@bucket/run?scheme=http&endpoint_override={address}"
    remotes = RemoteDirectory(uri), RemoteDirectory(f"{uri}&retry_limit_seconds=7")
    limits = [each._file_system.__reduce__()[1][0]["retry_time_limit"] for each in remotes]
    assert [limit and limit.seconds for limit in limits] == [1, 7]
    with pytest.raises(AgogoError, match=r"cannot use run\.mirror=gs://anonymous@bucket/run"):
        remotes[0].list_sizes()


class TruncatingStore:
    """Like Azure and HDFS, it truncates a file when an output stream is opened."""

    def __init__(self, type_name):
        self.type_name, self.is_connected = type_name, True

    def open_output_stream(self, path, compression):
        stream = fs.LocalFileSystem().open_output_stream(path)
        if not self.is_connected:
            raise OSError("connection lost")
        return stream

    def __getattr__(self, name):
        return getattr(fs.LocalFileSystem(), name)


@pytest.mark.parametrize("type_name", ["abfs", "hdfs"])
def test_an_interrupted_upload_leaves_the_previous_file(type_name, tmp_path):
    run = RunDirectory(tmp_path / "run")
    mirror, store = Mirror(str(tmp_path / "mirror"), run.path), TruncatingStore(type_name)
    (tmp_path / "mirror").mkdir()
    mirror._remote._file_system, mirror._remote.is_local = store, False
    with run.acquire_lock():
        run.begin_launch({"seed": 1}, "", [])
    mirror.sync(run)
    assert {path.name for path in tmp_path.glob("mirror/*")} == {"run.json", "config.yaml"}
    store.is_connected = False
    run.begin_launch({"seed": 2}, "", [])
    with pytest.raises(AgogoError, match="connection lost"):
        mirror.sync(run)
    assert RunDirectory(tmp_path / "mirror").choices == {"seed": 1}
