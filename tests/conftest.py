import json
import os
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

from esco_compendium.cli.main import main
from esco_compendium.lanes.catalogue import Lanes
from esco_compendium.ranker import Examples
from esco_compendium.suite import Suite
from esco_compendium.support.settings import Checkpoint, Settings

hypothesis_settings.register_profile(
    "seeded", derandomize=True, max_examples=60, deadline=None, suppress_health_check=list(HealthCheck)
)
hypothesis_settings.load_profile("seeded")
USERS_CACHE = os.environ.get("ESCO_COMPENDIUM_CACHE", "")


@pytest.fixture(scope="session", autouse=True)
def scratch_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ESCO_COMPENDIUM_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ESCO_COMPENDIUM_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="module")
def real_data():
    """Tests on real data share the user's cache, because indexing ESCO takes minutes."""
    if not os.path.isdir(os.environ.get("ESCO_COMPENDIUM_MIRROR", "")):  # noqa: PTH112
        pytest.skip("needs the real data: set ESCO_COMPENDIUM_MIRROR to a folder that holds it")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ESCO_COMPENDIUM_CACHE", USERS_CACHE)
        yield


@pytest.fixture(scope="session")
def settings():
    loaded = Settings.load()
    return loaded.under(loaded.profile("sample"))


@pytest.fixture(scope="session")
def suite(settings):
    return Suite(settings.profile("sample"))


@pytest.fixture(scope="session")
def lanes(suite, settings):
    return Lanes(suite.fitting_taxonomy, settings)


@pytest.fixture(scope="session")
def examples(suite, lanes, settings):
    return Examples.of(settings.systems["deep"].but(depth=40), lanes, suite.fit)


@dataclass
class Run:
    status: int
    out: str
    err: str

    @property
    def lines(self):
        assert self.status == 0, self.err
        return [json.loads(line) for line in self.out.splitlines()]

    def refused(self, *causes):
        """A user's mistake: status 2, and one last line that names the cause."""
        assert self.status == 2 and "Traceback" not in self.err, self.err
        assert all(cause in self.err.splitlines()[-1] for cause in causes), self.err
        assert self.err.splitlines()[-1].startswith("esco-compendium: ")


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return Run(status, *capsys.readouterr())

    return run


@pytest.fixture
def server():
    """A local web server. `replies[path]` is a list of (status, body), the last of which repeats."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            httpd.asked.append(self.path)
            replies = httpd.replies.get(self.path, [(404, b"")])
            status, body = replies.pop(0) if len(replies) > 1 else replies[0]
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.replies, httpd.asked, httpd.url = {}, [], f"http://127.0.0.1:{httpd.server_port}"
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield httpd
        httpd.shutdown()


@pytest.fixture(scope="session")
def tiny(tmp_path_factory, settings):
    """Small models of the paper profile's architectures, built from their configs."""
    import torch
    import transformers

    folder, sizes = (
        tmp_path_factory.mktemp("models"),
        {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2},
    )
    torch.manual_seed(0)
    for name, role in (("qwen", "small_causal"), ("deberta", "marco")):
        tokenizer = transformers.AutoTokenizer.from_pretrained(settings.encoders[role].name)
        tokenizer.save_pretrained(folder / name)
        if name == "qwen":
            model = transformers.Qwen3ForCausalLM(
                transformers.Qwen3Config(
                    vocab_size=len(tokenizer), num_key_value_heads=1, head_dim=32, **sizes
                )
            )
        else:
            model = transformers.DebertaV2Model(
                transformers.DebertaV2Config(
                    vocab_size=len(tokenizer), pooler_hidden_size=64, initializer_range=0.1, **sizes
                )
            )
        model.save_pretrained(folder / name)
    return {name: Checkpoint(str(folder / name)) for name in ("qwen", "deberta")}
