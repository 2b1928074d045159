import hashlib

import pytest
from mock_servers import find_unused_port, serve_http

from helpers.errors import UnreachableError, UserError
from improbable_book.datasets import downloads

PATH, BODY = "owner/repo/commit/a file.txt", b"some data"


@pytest.fixture(autouse=True)
def single_source(monkeypatch):
    file = {"path": PATH, "sha256": hashlib.sha256(BODY).hexdigest()}
    monkeypatch.setattr(downloads, "SOURCES", {"data": {"files": [file]}})
    monkeypatch.setattr(downloads, "BASE_URL", f"http://127.0.0.1:{find_unused_port()}/")
    monkeypatch.delenv("IMPROBABLE_MIRROR", raising=False)


def list_files(directory):
    return [path for path in directory.rglob("*") if path.is_file()]


def test_fetch_dataset_caches_download_and_replaces_corrupted_file(monkeypatch):
    with serve_http(lambda _: (200, {}, BODY)) as base_url:
        monkeypatch.setattr(downloads, "BASE_URL", f"{base_url}/")
        downloads.fetch_dataset("data")[0].write_bytes(b"corrupted")
        downloads.fetch_dataset("data")
    assert downloads.fetch_dataset("data")[0].read_bytes() == BODY


@pytest.mark.parametrize(
    ("response", "message"),
    [((200, {}, b"other"), "wrong hash"), ((200, {"Content-Length": 99}, BODY), "Could not")],
)
def test_wrong_hash_or_truncated_response_raises_and_caches_nothing(
    monkeypatch, cache_directory, response, message
):
    with serve_http(lambda _: response) as base_url, pytest.raises(UserError, match=message):
        monkeypatch.setattr(downloads, "BASE_URL", f"{base_url}/")
        downloads.fetch_dataset("data")
    assert not list_files(cache_directory)


def test_http_404_raises_user_error_instead_of_unreachable_error(monkeypatch):
    with serve_http(lambda _: (404, {}, b"")) as base_url, pytest.raises(UserError) as exc_info:
        monkeypatch.setattr(downloads, "BASE_URL", f"{base_url}/")
        downloads.fetch_dataset("data")
    assert exc_info.type is UserError
    assert "HTTP 404" in str(exc_info.value)


def test_http_503_and_429_are_retried_up_to_attempt_limit(monkeypatch):
    responses = [(503, {}, b"")] * 5 + [(429, {"Retry-After": 0}, b""), (200, {}, BODY)]
    with serve_http(lambda _: responses.pop(0)) as base_url:
        monkeypatch.setattr(downloads, "BASE_URL", f"{base_url}/")
        with pytest.raises(UnreachableError):
            downloads.fetch_dataset("data")
        assert downloads.fetch_dataset("data")[0].read_bytes() == BODY


def test_connection_error_message_names_mirror_variable():
    with pytest.raises(UnreachableError, match="IMPROBABLE_MIRROR"):
        downloads.fetch_dataset("data")


def test_mirror_file_is_verified_and_not_copied(tmp_path, monkeypatch, cache_directory):
    monkeypatch.setenv("IMPROBABLE_MIRROR", str(tmp_path))
    (tmp_path / PATH).parent.mkdir(parents=True)
    (tmp_path / PATH).write_bytes(BODY)
    assert downloads.fetch_dataset("data") == [tmp_path / PATH]
    assert not list_files(cache_directory)
    (tmp_path / PATH).write_bytes(b"other")
    with pytest.raises(UserError, match="pinned hash"):
        downloads.fetch_dataset("data")
