import hashlib
import io
import threading
import time
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from sottovoce.common.errors import SottovoceError
from sottovoce.simulations import fetch, fetching
from sottovoce.simulations.fetching import DIGESTS

FILES = {name: f"A sentence for {name}\t1\n".encode() * 50 for name in DIGESTS}


def archive(files, folder="sentiment labelled sentences"):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as zipped:
        zipped.writestr(f"{folder}/readme.txt", "about")
        for name, data in files.items():
            zipped.writestr(f"{folder}/{name}", data)
            zipped.writestr(f"__MACOSX/{folder}/._{name}", "litter")
    return buffer.getvalue()


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.send_response(self.server.status)
        self.end_headers()
        try:
            for piece in self.server.pieces:
                self.wfile.write(piece)
                time.sleep(self.server.pause)
        except ConnectionError:
            pass

    def log_message(self, *words):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """Takes the repository's place in every test, so that none leaves this machine."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as local:
        local.pieces, local.status, local.pause, local.requests = [archive(FILES)], 200, 0, 0
        local.address = f"http://127.0.0.1:{local.server_port}/corpora.zip"
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.setattr(fetching, "ADDRESS", local.address)
        digests = {name: hashlib.sha256(data).hexdigest() for name, data in FILES.items()}
        monkeypatch.setattr(fetching, "DIGESTS", digests)
        threading.Thread(target=local.serve_forever, args=(0.01,), daemon=True).start()
        yield local
        local.shutdown()


def test_downloads_the_three_files_once(tmp_path, server):
    for _ in range(2):
        assert [path.name for path in fetch(tmp_path / "a" / "b")] == list(FILES)
    assert contents(tmp_path / "a" / "b") == FILES
    assert server.requests == 1


def test_a_missing_file_is_restored_and_others_are_left(tmp_path):
    (tmp_path / "notes.txt").write_bytes(b"mine")
    fetch(tmp_path)[1].unlink()
    fetch(tmp_path)
    assert contents(tmp_path) == FILES | {"notes.txt": b"mine"}


def test_a_different_file_of_the_same_name_is_never_replaced(tmp_path, server):
    (tmp_path / "yelp_labelled.txt").write_bytes(b"mine")
    with pytest.raises(SottovoceError, match="is not the paper's file; move it"):
        fetch(tmp_path)
    assert contents(tmp_path) == {"yelp_labelled.txt": b"mine"}
    assert server.requests == 0


def test_a_copy_made_by_hand_needs_no_network(tmp_path, server):
    (tmp_path / "copy.zip").write_bytes(archive(FILES))
    zipfile.ZipFile(tmp_path / "copy.zip").extractall(tmp_path / "unpacked")
    for source in ("copy.zip", "unpacked"):
        fetch(tmp_path / f"from {source}", source=tmp_path / source)
        assert contents(tmp_path / f"from {source}") == FILES
    assert server.requests == 0


def test_the_archive_does_not_choose_where_files_go(tmp_path, server):
    server.pieces = [archive(FILES, folder="..")]
    fetch(tmp_path / "uci")
    assert [path.name for path in tmp_path.iterdir()] == ["uci"]
    assert contents(tmp_path / "uci") == FILES


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"status": 404}, "404"),
        ({"pieces": [b"<html>Sign in</html>"]}, "not a zip archive"),
        ({"pieces": [archive(FILES)[:-40]]}, "damaged"),
        ({"pieces": [archive(FILES | {"yelp_labelled.txt": b"other"})]}, "SHA-256 differs"),
        ({"pieces": [archive(FILES | {"yelp_labelled.txt": bytes(10**7)})]}, "SHA-256 differs"),
        ({"pieces": [archive({})]}, "has no amazon_cells_labelled.txt"),
        ({"pieces": [bytes(10**6)] * 20}, "far larger"),
    ],
)
def test_a_failure_writes_nothing_and_says_what_to_do(tmp_path, server, changes, reason):
    vars(server).update(changes)
    with pytest.raises(SottovoceError, match=f"{reason}.*by hand.*--from ARCHIVE.zip"):
        fetch(tmp_path / "uci")
    assert not list(tmp_path.iterdir())


def test_a_trickle_is_given_up(tmp_path, server, monkeypatch):
    monkeypatch.setattr(fetching, "MOST_SECONDS", 0.3)
    server.pieces, server.pause = [b"x"] * 1000, 0.01
    with pytest.raises(SottovoceError, match=r"took over|timed out"):
        fetch(tmp_path)


def test_the_command_accepts_the_real_files(tmp_path, server, data, sottovoce_json):
    real = {name: (data / "uci" / name).read_bytes() for name in DIGESTS}
    server.pieces = [archive(real)]
    assert len(sottovoce_json("fetch", tmp_path, "--from", server.address)["files"]) == 3
    assert contents(tmp_path) == real


def test_the_command_refuses_other_files(tmp_path, server, sottovoce_json):
    failure = sottovoce_json("fetch", tmp_path, "--from", server.address, status=1)
    assert "SHA-256 differs" in failure["error"]
