"""Chunking, and sources that block or fail."""

import itertools
import queue
import threading
import time

import pytest

from funny_runtime import InputError, Scorer
from funny_runtime.utils.chunking import iter_chunks, iter_chunks_with_timeout
from helpers import make_varied_pairs

PAIRS = make_varied_pairs(600)


@pytest.fixture(scope="module")
def fast_scorer():
    return Scorer("fast", threads=2)


def test_live_stream_yields_each_score_before_next_item(fast_scorer):
    source_queue = queue.SimpleQueue()
    scores = fast_scorer.stream(iter(lambda: source_queue.get(timeout=30), None), live=True)
    for pair in PAIRS[:5]:
        source_queue.put(pair)
        assert next(scores) == pytest.approx(fast_scorer.score(*pair), abs=1e-5)
    for pair in PAIRS[:256]:  # The first chunk fills, and then the source blocks.
        source_queue.put(pair)
    assert list(itertools.islice(scores, 256)) == pytest.approx(fast_scorer.score_many(PAIRS[:256]))
    source_queue.put(None)
    assert list(scores) == []


@pytest.mark.parametrize("live", [False, True])
def test_stream_yields_pending_scores_before_source_error(fast_scorer, live):
    def source():
        yield from PAIRS
        raise ConnectionError

    scores = []
    with pytest.raises(ConnectionError):
        scores.extend(fast_scorer.stream(source(), live=live))
    assert scores == pytest.approx(fast_scorer.score_many(PAIRS), abs=1e-5)


@pytest.mark.parametrize("split", [iter_chunks, iter_chunks_with_timeout])
def test_large_items_limit_chunk_size(split):
    chunks = list(split(range(20), lambda _: 400_000))
    assert list(itertools.chain(*chunks)) == list(range(20))
    assert max(map(len, chunks)) <= 3


def join_reader_threads(existing_threads):
    for thread in set(threading.enumerate()) - existing_threads:
        thread.join(30)
        assert not thread.is_alive()


def test_closed_live_reader_takes_no_further_item(monkeypatch):
    monkeypatch.setattr("funny_runtime.utils.chunking.IDLE_TIMEOUT_SECONDS", 30)
    source, existing_threads = itertools.count(), set(threading.enumerate())
    chunks = iter_chunks_with_timeout(source)
    assert next(chunks) == list(range(256))
    chunks.close()
    join_reader_threads(existing_threads)
    assert next(source) == 256


def test_closed_live_stream_does_not_read_idle_source_again(fast_scorer):
    def iter_slow_source():
        for pair in PAIRS:
            time.sleep(0.05)
            yield pair

    source, existing_threads = iter_slow_source(), set(threading.enumerate())
    scores = fast_scorer.stream(source, live=True)
    assert len(list(itertools.islice(scores, 2))) == 2
    scores.close()
    join_reader_threads(existing_threads)
    assert next(source) == PAIRS[2]


@pytest.mark.parametrize("ends_with_error", [False, True])
def test_blocked_read_takes_at_most_one_item_after_stream_ends(fast_scorer, ends_with_error):
    source_queue, existing_threads = queue.SimpleQueue(), set(threading.enumerate())
    source_queue.put(("no marker", "x") if ends_with_error else PAIRS[0])
    scores = fast_scorer.stream(iter(source_queue.get, None), live=True)
    if ends_with_error:
        with pytest.raises(InputError) as raised:  # `raised` keeps the stream's frames alive.
            next(scores)
        assert raised.value.index == 0
    else:
        next(scores)
        scores.close()
    for pair in PAIRS[:3]:
        source_queue.put(pair)
    join_reader_threads(existing_threads)
    assert source_queue.qsize() >= 2
