import io
import random

import pytest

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
