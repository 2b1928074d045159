"""Tests of `SequenceCounter`, and of reading Pythia's training tokens from shards."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mock_servers import serve_http

from helpers.errors import UnreachableError, UserError
from improbable_book.datasets import pythia
from improbable_book.stats import sequence_counter
from improbable_book.stats.sequence_counter import SequenceCounter


def count_by_brute_force(stream, ids):
    return sum(list(stream[start : start + len(ids)]) == list(ids) for start in range(len(stream)))


@given(
    stream=st.lists(st.sampled_from([0, 1, 2, 65535]), min_size=20, max_size=120),
    queries=st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=5), min_size=1),
    split_points=st.lists(st.integers(0, 120)),
    block_size=st.integers(1, 30),
)
def test_sequence_counter_matches_brute_force_for_any_block_size(
    stream, queries, split_points, block_size
):
    stops = [0, 1, 7, 7, len(stream) - 1, len(stream)]
    blocks = np.split(np.array(stream, dtype=np.uint16), sorted(split_points))
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(sequence_counter, "MAX_BLOCK_TOKENS", block_size)
        actual = SequenceCounter(queries).count(blocks, stops)
    assert actual.tolist() == [
        [count_by_brute_force(stream[:stop], ids) for ids in queries] for stop in stops
    ]


def test_sequence_counter_reads_to_last_stop_and_rejects_short_stream():
    def generate_infinite_stream():
        while True:
            yield np.array([1, 2, 3])

    assert SequenceCounter([[3, 1]]).count(generate_infinite_stream(), [10]).tolist() == [[3]]
    with pytest.raises(ValueError, match="ends after 2 of 3"):
        SequenceCounter([[1]]).count([np.array([1, 1])], [3])


@pytest.fixture
def stream(tmp_path, monkeypatch):
    """Three shards of 100 tokens, of which the last is truncated to 50."""
    monkeypatch.setattr(pythia, "TOKENS_PER_SHARD", 100)
    monkeypatch.setattr(pythia, "BLOCK_BYTES", 33)  # an odd byte count splits two-byte tokens
    tokens = np.arange(50_000, 50_250, dtype="<u2")
    for shard_index, shard in enumerate(np.split(tokens, [100, 200])):
        shard.tofile(tmp_path / f"document-{shard_index:05}-of-00020.bin")
    return tokens


@pytest.mark.parametrize("from_hub", [False, True])
def test_token_stream_reads_across_shard_boundaries(stream, tmp_path, monkeypatch, from_hub):
    def handle_request(path, headers):
        start, last = map(int, re.findall(r"\d+", headers["Range"]))
        return 206, {}, (tmp_path / path[1:]).read_bytes()[start : last + 1]

    with serve_http(handle_request, pass_headers=True) as base_url:
        monkeypatch.setattr(pythia, "hf_hub_url", lambda _, name, **__: f"{base_url}/{name}")
        shard_directory = None if from_hub else str(tmp_path)
        for start, stop in [(0, 1), (0, 100), (95, 231), (100, 250)]:
            actual = np.concatenate(list(pythia.stream_pythia_tokens(start, stop, shard_directory)))
            assert actual.tolist() == stream[start:stop].tolist()
        with pytest.raises(UserError, match=r"00002-of-00020\.bin is too short"):
            list(pythia.stream_pythia_tokens(0, 251, shard_directory))
    with pytest.raises(UnreachableError if from_hub else UserError, match="ould not"):
        list(pythia.stream_pythia_tokens(300, 301, shard_directory))


def test_token_stream_resumes_truncated_response_with_authorization_header(
    stream, tmp_path, monkeypatch
):
    authorization_headers = []

    def handle_request(path, headers):
        authorization_headers.append(headers["Authorization"])
        start, last = map(int, re.findall(r"\d+", headers["Range"]))
        body = (tmp_path / path[1:]).read_bytes()[start : last + 1]
        return (
            (429, {}, b"")
            if len(authorization_headers) == 2
            else (206, {"Content-Length": len(body)}, body[:40])
        )

    monkeypatch.setenv("HF_TOKEN", "dummy-token")
    with serve_http(handle_request, pass_headers=True) as base_url:
        monkeypatch.setattr(pythia, "hf_hub_url", lambda _, name, **__: f"{base_url}/{name}")
        actual = np.concatenate(list(pythia.stream_pythia_tokens(3, 190)))
    assert actual.tolist() == stream[3:190].tolist()
    assert set(authorization_headers) == {"Bearer dummy-token"}


def test_token_stream_raises_unreachable_on_repeated_empty_responses(monkeypatch):
    with serve_http(lambda _: (206, {"Content-Length": 20}, b"")) as base_url:
        monkeypatch.setattr(pythia, "hf_hub_url", lambda _, name, **__: f"{base_url}/{name}")
        with pytest.raises(UnreachableError):
            list(pythia.stream_pythia_tokens(0, 10))
