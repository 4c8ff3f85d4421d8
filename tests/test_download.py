"""Finding and downloading corpus files. Every address here belongs to a server that the test starts on loopback."""

import hashlib
import re
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from vae_dprior.data import download
from vae_dprior.data.download import Source, fetch
from vae_dprior.data.download import sources as packaged_sources
from vae_dprior.errors import InputError

FILE = "toy/train.txt"
CONTENT = b"The kettle sang.\n" * 500


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        route = self.server.faults.pop(0) if self.server.faults else self.path
        if route == "/dropped":
            return
        if route in ("/forbidden", "/busy"):
            self.send_error(403 if route == "/forbidden" else 503)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()
        self.wfile.write({"/good": CONTENT, "/cut": CONTENT[:100], "/changed": CONTENT.upper()}[route])

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def known(monkeypatch, tmp_path):
    """An empty list of sources in place of the real one, so that no test can reach a real address."""
    table = {}
    monkeypatch.setattr(download, "sources", lambda: table)
    monkeypatch.setattr(download, "cache_folder", lambda: tmp_path / "cache")
    monkeypatch.delenv("VAE_DPRIOR_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return table


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The pauses between attempts, which are noted and not taken."""
    seconds = []
    monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=seconds.append))
    return seconds


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        server.faults = []  # routes that answer the next requests, whatever they ask for
        thread = threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01})
        thread.start()
        yield server
        server.shutdown()
        thread.join()


@pytest.fixture
def offer(known, server):
    def offer(route, port=server.server_port):
        known[FILE] = Source(FILE, hashlib.sha256(CONTENT).hexdigest(), f"http://127.0.0.1:{port}/{route}")
        return known[FILE].url

    return offer


@pytest.fixture
def user_copy(monkeypatch, tmp_path):
    """Where the file would be in the user's data folder."""
    (tmp_path / "data/toy").mkdir(parents=True)
    monkeypatch.setenv("VAE_DPRIOR_DATA", str(tmp_path / "data"))
    return tmp_path / "data" / FILE


def test_a_file_is_downloaded_once(offer, server, tmp_path, capsys):
    offer("good")
    assert fetch(FILE) == fetch(FILE) == tmp_path / "cache" / FILE
    assert fetch(FILE).read_bytes() == CONTENT
    assert server.requests == ["/good"]
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("fault", ["/dropped", "/busy", "/cut", "/changed"])
def test_a_download_is_tried_again_after_a_pause(offer, server, pauses, fault):
    offer("good")
    server.faults = [fault, fault]
    assert fetch(FILE).read_bytes() == CONTENT
    assert len(server.requests) == 3 and len(pauses) == 2 and min(pauses) > 0


def test_a_damaged_cache_is_mended(offer):
    offer("good")
    fetch(FILE).write_bytes(b"half")
    assert fetch(FILE).read_bytes() == CONTENT


def test_the_data_folder_comes_first(offer, server, user_copy):
    offer("good")
    user_copy.write_bytes(CONTENT)
    assert fetch(FILE) == user_copy
    assert server.requests == []


def test_a_wrong_file_in_the_data_folder_is_refused_and_kept(offer, server, user_copy):
    offer("good")
    user_copy.write_bytes(b"mine")
    with pytest.raises(InputError, match="wrong SHA-256"):
        fetch(FILE)
    assert user_copy.read_bytes() == b"mine" and server.requests == []


def test_a_download_never_goes_to_the_data_folder(offer, user_copy):
    offer("good")
    assert fetch(FILE).read_bytes() == CONTENT
    assert not user_copy.exists()


@pytest.mark.parametrize(
    ("route", "cause"), [("cut", "cut short|SHA-256"), ("forbidden", "403"), ("changed", "SHA-256")]
)
def test_a_failed_download_says_what_to_put_where(offer, server, tmp_path, route, cause):
    url = offer(route)
    with pytest.raises(FileNotFoundError, match=cause) as caught:
        fetch(FILE)
    assert len(server.requests) == 3
    message = str(caught.value)
    assert url in message and str(tmp_path / "cache" / FILE) in message and "\n" not in message
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_no_connection_points_to_the_data_folder(offer, user_copy):
    with socket.socket() as deaf:  # the port is ours, and nothing listens on it
        deaf.bind(("127.0.0.1", 0))
        offer("good", port=deaf.getsockname()[1])
        with pytest.raises(FileNotFoundError, match=f"no connection.*{re.escape(str(user_copy))}"):
            fetch(FILE)


def test_an_unknown_name_is_refused():
    with pytest.raises(InputError, match="not a known corpus file"):
        fetch("toy/other.txt")


def test_every_packaged_address_is_pinned_to_a_commit():
    for file, source in packaged_sources().items():
        assert re.fullmatch(r"https://raw\.githubusercontent\.com/[^/]+/[^/]+/[0-9a-f]{40}/\S+", source.url)
        assert re.fullmatch(r"[0-9a-f]{64}", source.sha256)
        assert ".." not in file and not file.startswith("/")
