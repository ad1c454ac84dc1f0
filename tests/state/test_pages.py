"""Paged lists and bundles give back what they were given."""

import random

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import msgpack

from peerloom.schemas.bundles import MAX_BYTES, bundle, unbundle
from peerloom.schemas.envelope import Envelope, read_addresses, seal, unseal
from peerloom.schemas.errors import Refused
from peerloom.state.pages import PagedList
from peerloom.state.store import Cache, MemoryBackend, Store

PROSE = [b"message %d says much the same as the others " % number * 10 for number in range(100)]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.integers(0, 30), max_size=12), st.sampled_from([1, 3]), st.data())
def test_a_list_reads_back_however_it_grew_and_keeps_no_dead_page(runs, volume_pages, data):
    backend, expected = MemoryBackend(), []

    def reopen():
        cache = Cache(backend)
        return cache, PagedList(Store(cache, "test"), b"l", len(expected), 4, volume_pages)

    for run in runs:
        cache, pages = reopen()
        items = [b"%d" % (len(expected) + number) * 3000 for number in range(run)]
        pages.extend(items)
        cache.flush()
        expected += items
    cache, pages = reopen()
    start = data.draw(st.integers(0, len(expected) + 1))
    assert list(pages.read(start)) == expected[start:]
    assert [pages[index] for index in range(len(expected))] == expected
    volumes, rest = divmod(len(expected), 4 * volume_pages)
    assert len(backend.data) == volumes + -(-rest // 4)
    pages.erase()
    cache.flush()
    assert backend.data == {}


def test_only_what_shrinks_is_bundled():
    noise = [random.Random(number).randbytes(4096) for number in range(8)]
    too_many = [b"x"] * (MAX_BYTES // 2)
    for items in (PROSE[:2], noise, too_many):
        assert bundle(items) is items
    assert len(bundle(PROSE)) < sum(map(len, PROSE)) / 4
    assert unbundle(bundle(PROSE)) == PROSE


@pytest.mark.parametrize(
    ("packed", "code"),
    [
        (zstandard.compress(msgpack.encode([bytes(MAX_BYTES)])), "too_large"),
        (zstandard.ZstdCompressor(write_content_size=False).compress(b"\x90"), "too_large"),
        (zstandard.compress(msgpack.encode(["text"])), "bad_envelope"),
        (bundle(PROSE)[:-9], "bad_envelope"),
        (b"", "bad_envelope"),
    ],
    ids=["swelling", "unsized", "not bytes", "cut", "empty"],
)
def test_a_bad_bundle_is_refused(packed, code):
    with pytest.raises(Refused) as refusal:
        unbundle(packed)
    assert refusal.value.code == code


@pytest.mark.parametrize(
    ("frames", "header"), [(PROSE[:1], "c301802476dc665f7b01"), (PROSE, "c301280b3b2049f351af")]
)
def test_both_forms_of_envelope_keep_their_header_and_their_frames(frames, header):
    envelope = Envelope("a@x", "b@y", "ebt", "DATA", 1, sequence=1, frames=frames)
    record = seal(envelope, bytes(32))
    assert record.hex().startswith(header)
    assert read_addresses(record) == ("a@x", "b@y")
    assert unseal(record, bytes(32)) == envelope
