"""Downloads by name, from a mock hub on the loopback interface."""

import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from programs import GREEDY, error_of, output_of

NAME = "someone/small"
FILES = ["config.json", "tokenizer.json", "model.safetensors"]
BY_NAME = ("fox", *GREEDY, "--model", NAME)


class Hub(BaseHTTPRequestHandler):
    """Redirects to its storage, as the real one does."""

    def do_GET(self):
        folder, _, name = self.path.rpartition("/")
        if folder == f"/{NAME}/resolve/main":
            self.send_response(302)
            self.send_header("Location", f"/storage/{name}")
            self.end_headers()
        elif folder == "/storage":
            self.server.served.append(name)
            self.send_response(200)
            if name in self.server.promised_sizes:
                self.send_header("Content-Length", str(self.server.promised_sizes[name]))
            self.end_headers()
            self.wfile.write(self.server.files[name])
        else:
            self.send_error(404)


@pytest.fixture
def hub(small_model, tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files = {name: (small_model / name).read_bytes() for name in FILES}
        server.promised_sizes = {}
        server.served = []
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def cached_files(cache):
    return {path.name for path in cache.rglob("[!.]*") if path.is_file()}


def test_runs_at_once_and_later_share_one_download(hub, small_model, tmp_path):
    with ThreadPoolExecutor() as pool:
        outputs = set(pool.map(lambda _: output_of(*BY_NAME), range(3)))
    assert outputs == {output_of(*BY_NAME)} == {output_of("fox", *GREEDY, "--model", small_model)}
    assert hub.served == FILES
    assert cached_files(tmp_path) == set(FILES)


@pytest.mark.parametrize(("size_promised", "cause"), [(True, "failed"), (False, "cut off")])
def test_a_partial_download_is_not_kept(hub, tmp_path, size_promised, cause):
    name = "model.safetensors"
    whole = hub.files[name]
    hub.files[name] = whole[:-1]
    if size_promised:
        hub.promised_sizes[name] = len(whole)
    message = error_of(*BY_NAME).splitlines()[-1]
    assert f"/resolve/main/{name}: " in message
    assert cause in message
    assert cached_files(tmp_path) == set(FILES) - {name}

    hub.files[name] = whole
    assert output_of(*BY_NAME).startswith("fox")
    assert hub.served == [*FILES, name]


@pytest.mark.parametrize(
    ("config", "cause"), [(b"<html>Sign in</html>", "HTML"), (b'{"model_type": "bert"}', "bert")]
)
def test_a_foreign_config_stops_the_download(hub, tmp_path, config, cause):
    hub.files["config.json"] = config
    assert cause in error_of(*BY_NAME)
    assert hub.served == ["config.json"]
    assert cached_files(tmp_path) == set()


def test_ranks_share_one_download(hub):
    assert output_of(*BY_NAME, "--ranks", 3) == output_of(*BY_NAME)
    assert hub.served == FILES


@pytest.mark.parametrize("ranks", [1, 3])
def test_an_unknown_name_is_reported(hub, ranks):
    message = error_of("fox", "--model", "someone/else", "--ranks", ranks)
    assert message.count("error: 404") == 1
    assert message.count("check the model's name") == 1


@pytest.mark.parametrize("name", ["../absent", "a/../../b", "a/..", "/absent", "a/b/c", "a?b", ""])
def test_a_name_cannot_leave_the_cache(hub, tmp_path, name):
    assert "neither a folder nor a Hugging Face name" in error_of("fox", "--model", name)
    assert list(tmp_path.iterdir()) == []
