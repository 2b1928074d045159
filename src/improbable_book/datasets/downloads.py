"""Fetch the files pinned in `data/sources.toml`, from the mirror, the cache or the network."""

import os
import tomllib
from pathlib import Path
from urllib.parse import quote

import pooch
import requests

from helpers.errors import UnreachableError, UserError
from helpers.files import get_cache_directory
from helpers.retry import RETRYABLE_STATUSES, get_http_status, retry_request
from improbable_book.paths import DATA_DIRECTORY

BASE_URL = "https://raw.githubusercontent.com/"
SOURCES = tomllib.loads((DATA_DIRECTORY / "sources.toml").read_text(encoding="utf-8"))
TIMEOUT = (4, 60)  # the connect and read timeouts, in seconds


def fetch_dataset(dataset: str) -> list[Path]:
    """Return the local paths of the files of `SOURCES[dataset]`, with their hashes verified."""
    return [_fetch_file(file["path"], file["sha256"]) for file in SOURCES[dataset]["files"]]


def _fetch_file(path: str, sha256: str) -> Path:
    mirror = os.environ.get("IMPROBABLE_MIRROR")
    if mirror and (mirror_path := Path(mirror).expanduser() / path).is_file():
        if pooch.file_hash(str(mirror_path)) != sha256:
            raise UserError(
                f"{mirror_path} does not have the pinned hash. Replace it with {BASE_URL}{path}, "
                "or delete it so that it is downloaded."
            )
        return mirror_path
    url, cache_path = BASE_URL + quote(path), get_cache_directory() / "downloads" / path
    cache_path.parent.mkdir(parents=True, exist_ok=True)
    pooch.get_logger().setLevel("WARNING")
    downloader = pooch.HTTPDownloader(timeout=TIMEOUT)
    try:
        retry_request(
            lambda: pooch.retrieve(
                url, sha256, cache_path.name, cache_path.parent, downloader=downloader
            )
        )
    except requests.RequestException as error:
        if get_http_status(error) not in (None, *RETRYABLE_STATUSES):
            raise UserError(
                f"{url} is pinned in data/sources.toml, but the server returned HTTP "
                f"{get_http_status(error)}. Pin another copy, or put one in IMPROBABLE_MIRROR."
            ) from error
        raise UnreachableError(
            f"Could not download {url} ({type(error).__name__}). Connect to the network, or put "
            f"the file at {path} under a directory and set IMPROBABLE_MIRROR to that directory."
        ) from error
    except ValueError as error:
        raise UserError(
            f"{url} was downloaded with the wrong hash and discarded. Try again; if a proxy "
            "alters downloads, fetch the file elsewhere and use IMPROBABLE_MIRROR."
        ) from error
    return cache_path
