import functools
import http.server
import socket
import threading

import pytest


@pytest.fixture(autouse=True)
def stay_on_this_machine(tmp_path_factory, monkeypatch):
    """Fails a test that looks up another host or writes to the default TFDS folder."""
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("TFDS_DATA_DIR", str(home / "tfds"))
    monkeypatch.setenv("no_proxy", "*")
    refused, look_up = [], socket.getaddrinfo

    def look_up_loopback_only(host, *arguments, **options):
        if host != "127.0.0.1":
            refused.append(host)
            raise OSError(f"Tests may not contact {host}.")
        return look_up(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", look_up_loopback_only)
    yield
    assert not refused
    assert not (home / "tensorflow_datasets").exists()


@pytest.fixture
def url(tmp_path):
    """The address at which `tmp_path` is served."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture
def always_lazy(monkeypatch):
    """Makes a handful of files count as too many to decode."""
    monkeypatch.setattr("transts_jax.data.image_files.MAX_DECODED_BYTES", 0)
