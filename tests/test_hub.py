"""A download that fails says why. The Hub is a mock on loopback."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import huggingface_hub
import pytest
from huggingface_hub import constants

from vae_dprior import ContraARAE, DPrior
from vae_dprior.core.hub import hub_failure
from vae_dprior.dprior.pooling import Pooling, read_pooling

COMMIT = "a" * 40


class Refusing(BaseHTTPRequestHandler):
    def do_GET(self):
        file = self.server.files.get(self.path.partition("/resolve/main/")[2])
        if file is not None:
            self.send_file(file)
            return
        if self.server.status is None:  # hang up
            return
        self.send_response(self.server.status)
        self.send_header("X-Repo-Commit", COMMIT)
        if self.server.error_code:
            self.send_header("X-Error-Code", self.server.error_code)
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_HEAD = do_GET

    def send_file(self, content):
        self.send_response(200)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        server.files = {}  # those that it does not refuse
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        template = constants.ENDPOINT + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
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


@pytest.mark.parametrize(
    ("status", "cause"), [(403, "refuses access"), (429, "rate limit"), (None, "cannot be reached")]
)
def test_a_backbone_that_the_hub_withholds_is_named(status, cause, hub, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)  # between the client's retries
    hub.status = status
    hub.error_code = None
    with pytest.raises(ValueError, match=f"^The decoder 'someone/model' cannot be loaded: the Hub.*{cause}"):
        DPrior("tiny", decoder="someone/model")


def test_offline_mode_is_named(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(FileNotFoundError, match="HF_HUB_OFFLINE is set"):
        DPrior.from_pretrained("someone/model")


def test_another_error_is_not_blamed_on_the_hub():
    error = OSError("The file is cut short.")
    error.__cause__ = error
    assert hub_failure(error) is None


@pytest.mark.filterwarnings("error::UserWarning")
def test_an_encoders_pooling_is_fetched_and_then_known_offline(hub, monkeypatch):
    hub.status = 404
    hub.error_code = "EntryNotFound"
    assert read_pooling("someone/plain") == Pooling()
    hub.files = {
        "modules.json": b'[{"path": "1_Pooling", "type": "sentence_transformers.models.Pooling"}]',
        "1_Pooling/config.json": b'{"pooling_mode_cls_token": true}',
    }
    assert read_pooling("someone/model") == Pooling("cls")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert read_pooling("someone/model") == Pooling("cls")
    assert read_pooling("someone/plain") == Pooling()
    with pytest.warns(UserWarning, match="is mean-pooled.*HF_HUB_OFFLINE"):
        assert read_pooling("someone/other") == Pooling()
