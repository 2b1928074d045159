"""Pythia's training tokens in order, streamed from the hub or from local shards."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import requests
from huggingface_hub import constants, hf_hub_url
from huggingface_hub.utils import build_hf_headers

from helpers import retry
from helpers.errors import UnreachableError, UserError
from improbable_book.datasets.downloads import TIMEOUT

REPOSITORY = "EleutherAI/pile-standard-pythia-preshuffled"
TOKENS_PER_STEP = 1024 * 2049
TOKENS_PER_SHARD = 15 * 10**9  # a token is a little-endian uint16
BLOCK_BYTES = 2**22


def stream_pythia_tokens(
    start: int, stop: int, shard_directory: str | None = None
) -> Iterator[np.ndarray]:
    """Yield a range of the training stream as blocks of token ids. Nothing is written to disk.

    Args:
        start: The index of the first token.
        stop: The index after the last token.
        shard_directory: Holds the shards, which may be truncated after `stop`. None reads the hub.
    """
    for shard_index in range(start // TOKENS_PER_SHARD, -(-stop // TOKENS_PER_SHARD)):
        name, offset = f"document-{shard_index:05}-of-00020.bin", shard_index * TOKENS_PER_SHARD
        start_byte, stop_byte = (
            2 * min(max(index - offset, 0), TOKENS_PER_SHARD) for index in (start, stop)
        )
        if shard_directory:
            blocks = _read_file_blocks(Path(shard_directory).expanduser() / name, start_byte)
        else:
            blocks = _download_blocks(name, start_byte, stop_byte)
        remaining_bytes, partial_token = stop_byte - start_byte, b""
        for block in blocks:
            buffer = partial_token + block[:remaining_bytes]
            remaining_bytes = max(remaining_bytes - len(block), 0)
            partial_token = buffer[len(buffer) // 2 * 2 :]
            yield np.frombuffer(buffer, "<u2", len(buffer) // 2)
            if not remaining_bytes:
                break
        if remaining_bytes:
            step = -(-stop // TOKENS_PER_STEP)
            raise UserError(f"{name} is too short: step {step:,} needs {stop_byte:,} bytes of it.")


def get_stream_cache_key(shard_directory: str | None) -> object:
    """Return the path, size and mtime of each shard in `shard_directory`, or else the hub id."""
    if not shard_directory:
        return REPOSITORY
    paths = sorted(Path(shard_directory).expanduser().glob("document-*"))
    return [(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in paths]


def _read_file_blocks(path: Path, start_byte: int) -> Iterator[bytes]:
    try:
        with path.open("rb") as file:
            file.seek(start_byte)
            yield from iter(lambda: file.read(BLOCK_BYTES), b"")
    except OSError as error:
        raise UserError(f"{path} could not be read: {error.strerror}.") from error


def _download_blocks(name: str, start_byte: int, stop_byte: int) -> Iterator[bytes]:
    """Yield a byte range of the shard `name`. An interrupted response resumes at its last byte."""
    url = hf_hub_url(REPOSITORY, name, repo_type="dataset")
    hint = "Download the shard, or a prefix of it, and set the parameter shards to its directory."
    if constants.HF_HUB_OFFLINE:
        raise UnreachableError(f"Could not read {url}, because HF_HUB_OFFLINE is set. {hint}")
    delays, has_responded = list(retry.RETRY_DELAYS), False
    while start_byte < stop_byte:
        try:
            request = partial(_request_range, url, start_byte, stop_byte)
            with retry.retry_request(request) as response:
                if start_byte and response.status_code != 206:
                    raise UserError(f"{url} does not support range requests. {hint}")
                has_responded = True
                for block in response.iter_content(BLOCK_BYTES):
                    yield block
                    start_byte, delays = start_byte + len(block), list(retry.RETRY_DELAYS)
            return
        except requests.RequestException as error:
            if (status := retry.get_http_status(error)) not in (None, *retry.RETRYABLE_STATUSES):
                raise UserError(f"{url} returned HTTP {status}. {hint}") from error
            if status or not has_responded or not delays:
                cause = status or type(error).__name__
                raise UnreachableError(f"Could not read {url} ({cause}). {hint}") from error
            time.sleep(delays.pop(0))


def _request_range(url: str, start_byte: int, stop_byte: int) -> requests.Response:
    # requests strips the Authorization header on a redirect to another host.
    headers = build_hf_headers() | {"Range": f"bytes={start_byte}-{stop_byte - 1}"}
    response = requests.get(url, headers=headers, stream=True, timeout=TIMEOUT)
    response.raise_for_status()
    return response
