"""A download that fails says why. The Hub is a mock on loopback."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import huggingface_hub
import pytest
from huggingface_hub import constants

from vae_dprior import ContraARAE, DPrior
from vae_dprior.core.hub import hub_failure


class Refusing(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.server.status is None:  # hang up
            return
        self.send_response(self.server.status)
        if self.server.error_code:
            self.send_header("X-Error-Code", self.server.error_code)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        huggingface_hub.close_session()
        yield server
        server.shutdown()
    huggingface_hub.close_session()


@pytest.mark.parametrize("kind", [DPrior, ContraARAE])
@pytest.mark.parametrize(
    ("status", "error_code", "cause"),
    [
        (404, "RepoNotFound", "has no model of that name"),
        (401, "RepoNotFound", "has no model of that name"),
        (403, "GatedRepo", "refuses access to this gated model"),
        (403, None, r"refuses access \(HTTP 403\)"),
        (429, None, "rate limit"),
        (503, None, "failed with HTTP 503"),
        (None, None, "cannot be reached"),
    ],
)
def test_each_answer_of_the_hub_is_named(kind, status, error_code, cause, hub):
    hub.status = status
    hub.error_code = error_code
    with pytest.raises(FileNotFoundError, match=cause) as caught:
        kind.from_pretrained("someone/model")
    assert "\n" not in str(caught.value) and "someone/model" in str(caught.value)


def test_offline_mode_is_named(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(FileNotFoundError, match="HF_HUB_OFFLINE is set"):
        DPrior.from_pretrained("someone/model")


def test_another_error_is_not_blamed_on_the_hub():
    error = OSError("The file is cut short.")
    error.__cause__ = error
    assert hub_failure(error) is None
