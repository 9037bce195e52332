import io
import os
import random
import socket
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

from benchmarks.faults.relay import Relay
from conceptloop.app import storage
from conceptloop.app.errors import Unavailable
from conceptloop.app.settings import settings
from conceptloop.worker import cache
from tests.support.homes import using


@pytest.fixture(params=["folder", "s3"])
def place(request, tmp_path):
    variables = request.getfixturevalue("s3").new_bucket() if request.param == "s3" else {}
    with using(CONCEPTLOOP_HOME=tmp_path / "home", **variables):
        yield


def test_what_is_put_comes_back_whole_in_ranges_and_as_a_stream(place, tmp_path):
    large = random.Random(0).randbytes(6 << 20)  # past the size at which uploads go in parts
    (tmp_path / "large").write_bytes(large)
    storage.put("p/large", tmp_path / "large")
    storage.put("p/file", io.BytesIO(b"from a file"))
    storage.put("p/empty", b"")
    storage.put("p/é #1 %20.x", b"odd")

    assert storage.get("p/é #1 %20.x") == b"odd" and "p/é #1 %20.x" in storage.keys("p")
    assert b"".join(storage.stream("p/large")) == large
    assert storage.get_range("p/large", 1000, 50) == large[1000:1050]
    assert (storage.get("p/file"), storage.get("p/empty")) == (b"from a file", b"")
    assert cache.read("p/file") == cache.path("p/file").read_bytes() == b"from a file"
    storage.check()


def test_deleting_a_prefix_spares_a_folder_whose_name_only_begins_alike(place):
    for key in ("projects/1/a", "projects/1/deep/b", "projects/10/a"):
        storage.put(key, b"x")
    storage.delete_prefix("projects/1")
    storage.delete_prefix("projects/none/")
    assert list(storage.keys("")) == ["projects/10/a"]
    with pytest.raises(ValueError, match="everything"):
        storage.delete_prefix("/")


@pytest.mark.parametrize("read", [storage.get, storage.stream, cache.read])
def test_a_missing_file_is_named_before_anything_is_sent(place, read):
    with pytest.raises(Unavailable, match="p/missing"):
        read("p/missing")


def test_a_storage_folder_that_is_not_mounted_is_reported_and_not_created(tmp_path):
    with using(CONCEPTLOOP_HOME=tmp_path, CONCEPTLOOP_STORAGE=tmp_path / "share"), pytest.raises(Unavailable):
        storage.put("key", b"x")
    assert not (tmp_path / "share").exists()


def test_the_cache_stays_within_its_limit_and_keeps_what_is_in_use(s3, tmp_path):
    with using(CONCEPTLOOP_HOME=tmp_path, CONCEPTLOOP_CACHE_GB=10_000 / 1e9, **s3.new_bucket()):
        storage.put("hot/file", b"h" * 1000)
        cache.read("hot/file")
        storage.delete_prefix("hot")  # from here on, only the cache has it
        for number in range(25):
            storage.put(f"cold/{number}", bytes([number]) * 1000)
            assert cache.read(f"cold/{number}") == bytes([number]) * 1000
            assert cache.read("hot/file") == b"h" * 1000
            assert sum(file.stat().st_size for file in (settings().home / "cache").iterdir()) <= 10_000


def test_files_that_are_held_together_stay_even_past_the_caches_limit(s3, tmp_path):
    with using(CONCEPTLOOP_HOME=tmp_path, CONCEPTLOOP_CACHE_GB=1000 / 1e9, **s3.new_bucket()):
        for name in "abcd":
            storage.put(name, name.encode() * 800)
        with ExitStack() as stack:
            paths = [stack.enter_context(cache.held(name)) for name in "abc"]
            assert [path.read_bytes() for path in paths] == [name.encode() * 800 for name in "abc"]
        cache.read("d")
        assert not any(path.exists() for path in paths)


@contextmanager
def s3_at(port, s3, home, monkeypatch):
    """With limits of 2 s in place of 30 s, a few seconds stand for a long transfer."""
    monkeypatch.setattr(storage, "_SILENCE", 2)
    monkeypatch.setattr(storage, "_RETRYING", 0)
    monkeypatch.setenv("AWS_TIMEOUT", "2s")  # as obstore's own limit on a whole request
    with using(CONCEPTLOOP_HOME=home, **s3.new_bucket() | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}"}):
        yield


def test_a_slow_transfer_goes_on_for_as_long_as_bytes_flow(s3, tmp_path, monkeypatch):
    content = random.Random(0).randbytes(6 << 20)
    with s3_at(Relay(s3.port, speed=2e6).port, s3, tmp_path, monkeypatch):
        storage.put("slow", content)
        assert cache.read("slow") == content


def test_a_server_that_has_gone_silent_is_given_up(s3, tmp_path, monkeypatch):
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        s3_at(silent.getsockname()[1], s3, tmp_path, monkeypatch),
        pytest.raises(Unavailable, match="cannot be reached"),
    ):
        storage.get("anything")


def test_a_download_that_breaks_off_leaves_nothing_in_the_cache(s3, tmp_path, monkeypatch):
    def broken(key):
        yield b"half"
        raise Unavailable("The storage cannot be reached.")

    monkeypatch.setattr(storage, "stream", broken)
    with using(CONCEPTLOOP_HOME=tmp_path, **s3.new_bucket()), pytest.raises(Unavailable):
        cache.path("file")
    assert list((tmp_path / "cache").iterdir()) == []


@pytest.mark.parametrize("size", [52_428_800_001, 100 * 10**9, 500 * 10**9])
def test_the_largest_uploads_fit_s3s_ten_thousand_parts(size, tmp_path, monkeypatch):
    asked = {}
    monkeypatch.setattr(storage, "folder", lambda: None)
    monkeypatch.setattr(storage, "store", lambda _: SimpleNamespace(put=lambda *_, **how: asked.update(how)))
    with (tmp_path / "sparse").open("w+b") as file:
        file.truncate(size)
        storage.put("huge", file)
    assert asked["use_multipart"] and asked["chunk_size"] >= 5 << 20 and size <= 10_000 * asked["chunk_size"]


def test_a_files_content_is_on_disk_before_its_name_and_both_before_put_returns(tmp_path, monkeypatch):
    target, flushed = tmp_path / "storage/a/b/file", []

    def fsync(descriptor):
        flushed.append((Path(f"/proc/self/fd/{descriptor}").resolve(), target.exists()))

    with using(CONCEPTLOOP_HOME=tmp_path), monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        storage.put("a/b/file", b"content")
    (content, named_too_soon), *folders = flushed
    assert content.parent == target.parent and not named_too_soon
    assert folders == [(folder, True) for folder in target.parents[:3]]


def test_what_a_killed_writer_left_is_never_listed_and_goes_with_its_folder(tmp_path):
    with using(CONCEPTLOOP_HOME=tmp_path):
        storage.put("p/whole", b"x")
        (left := storage.folder() / f"p/half#{2**127}").touch()
        assert list(storage.keys("")) == ["p/whole"]
        storage.delete_prefix("p")
        assert not left.exists()


def test_what_is_remembered_is_recalled_until_the_cache_is_full(tmp_path):
    with using(CONCEPTLOOP_HOME=tmp_path, CONCEPTLOOP_CACHE_GB=3000 / 1e9):
        for name in "abcd":
            cache.remember(name, name.encode() * 1000)
        assert [cache.recall(name) for name in "adz"] == [None, b"d" * 1000, None]
