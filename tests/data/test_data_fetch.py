import hashlib
import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from typer.testing import CliRunner

from polyplab.cli import app
from polyplab.data import fetch
from polyplab.data.pairs import find_pairs
from polyplab.errors import PolyplabError


def zipped(*names):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as file:
        for name in names:
            file.writestr(name, "pixels" * 100)
    return buffer.getvalue()


GOOD = zipped("Set/images/1.png", "Set/masks/1.png", "__MACOSX/Set/._images")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        status, body, length = self.server.answer
        self.server.requests += 1
        self.server.awake.wait(5)
        self.send_response(status)
        self.send_header("Content-Length", str(length or len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.fixture(params=[False, True], ids=["plain", "drive"])
def serve(request, monkeypatch):
    """Put a local server in place of every real address."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.requests, server.awake = 0, threading.Event()
    server.awake.set()
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()

    def offer(body, status=200, length=None, **checks):
        server.answer = status, body, length
        url = f"http://127.0.0.1:{server.server_port}/set.zip"
        archive = fetch.Archive("Set", url, "Someone 2020", drive=request.param, **checks)
        monkeypatch.setattr(fetch, "ARCHIVES", {"set": archive})
        return server

    yield offer
    server.awake.set()
    server.shutdown()
    server.server_close()


def test_fetch_shows_the_terms_unpacks_and_does_not_repeat_itself(serve, tmp_path):
    server = serve(GOOD, size=len(GOOD), sha256=hashlib.sha256(GOOD).hexdigest())
    for _ in range(2):
        run = CliRunner().invoke(
            app, ["data", "fetch", "set"], env={"POLYPLAB_DATA": str(tmp_path)}
        )
        assert run.exit_code == 0
        assert "research and education" in run.stdout
    assert server.requests == 1
    assert [path.name for path in tmp_path.iterdir()] == ["Set"]
    assert len(find_pairs(tmp_path / "Set")) == 1


def test_an_archive_without_a_top_folder_gets_one(serve, tmp_path):
    serve(zipped("images/1.png", "masks/1.png"))
    assert fetch.fetch("set", tmp_path) == tmp_path
    assert (tmp_path / "Set/masks/1.png").is_file()


@pytest.mark.parametrize(
    ("body", "options", "reason"),
    [
        (GOOD[:300], {"length": len(GOOD)}, ""),
        (GOOD[:300], {"size": len(GOOD)}, "received 300 bytes"),
        (GOOD[:300], {}, "not a zip"),
        (GOOD, {"sha256": "0" * 64}, "SHA256"),
        (GOOD.replace(b"pixels", b"pixelz"), {}, "CRC"),
        (b"<!DOCTYPE html><title>Quota exceeded</title>", {"size": len(GOOD)}, "quota"),
        (b"gone", {"status": 404}, ""),
    ],
    ids=["cut", "short", "not-zip", "checksum", "damaged", "quota", "404"],
)
def test_a_failure_leaves_nothing_and_says_what_to_do(serve, tmp_path, body, options, reason):
    serve(body, **options)
    with pytest.raises(PolyplabError, match=f"{reason}.*by hand.*127.0.0.1.*Set$"):
        fetch.fetch("set", tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_an_archive_cannot_write_outside_its_folder(serve, tmp_path):
    serve(zipped("Set/1.png", "../outside.png", "../../outside.png"))
    fetch.fetch("set", tmp_path / "data")
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [tmp_path / "data/Set/1.png"]


def test_a_silent_server_is_given_up_on(serve, tmp_path, monkeypatch):
    monkeypatch.setattr(fetch, "TIMEOUT", 0.1)
    serve(GOOD).awake.clear()
    with pytest.raises(PolyplabError, match="timed out"):
        fetch.fetch("set", tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_names_choose_their_archives():
    def folders(name):
        return [archive.folder for archive in fetch.archives_for(name)]

    assert folders("pranet") == folders("ClinicDB") == ["TrainDataset", "TestDataset"]
    assert folders("etis") == folders("pranet-test") == ["TestDataset"]
    assert folders("kvasir-seg") == ["Kvasir-SEG"]
    with pytest.raises(PolyplabError, match="pranet-train"):
        folders("nothing")
