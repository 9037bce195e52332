import io
import os
import tarfile
import zipfile
from dataclasses import replace

import inflate64
import pytest

from conceptloop.errors import Refusal
from conceptloop.images.kinds import Unreadable
from conceptloop.images.sources import open_path, open_zips
from tests.support.files import ROOMY, photos, write_folder, zipped

CONTENTS = photos("ok/1.png", f"rayé/{'long' * 40}.png", "良品/3.png")


def contents_of(path, limits=ROOMY):
    with open_path(path, limits) as files:
        assert all(file.start(20) == file.read()[:20] for file in files)
        return {file.path: file.read() for file in files}


def tarred(contents, compression=""):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode=f"w:{compression}") as archive:
        for name, data in contents.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return file.getvalue()


def zipped_on_windows(names, encoding):
    """Names in the system's code page, with no mark that says so."""
    stand_ins = {chr(65 + at) * len(name.encode(encoding)): name for at, name in enumerate(names)}
    data = zipped(dict.fromkeys(stand_ins, b""))
    for stand_in, name in stand_ins.items():
        data = data.replace(stand_in.encode(), name.encode(encoding))
    return data


def zipped_with_deflate64(path, contents):
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in contents.items():
            deflater = inflate64.Deflater()
            archive.writestr(name, deflater.deflate(data) + deflater.flush())
            member = archive.getinfo(name)
            member.compress_type, member.file_size, member.CRC = 9, len(data), zipfile.crc32(data)
    return path


@pytest.mark.parametrize("compression", ["", "gz", "bz2", "xz"])
def test_a_tar_gives_its_files(tmp_path, compression):
    packed = {f"./{name}": data for name, data in CONTENTS.items()} | {"./ok/._1.png": b"clutter"}
    (tmp_path / "upload").write_bytes(tarred(packed, compression))
    assert contents_of(tmp_path / "upload") == CONTENTS
    assert os.listdir(tmp_path) == ["upload"]  # noqa: PTH208


def test_several_archives_are_folders(tmp_path):
    write_folder(tmp_path, {"train.tar.gz": tarred({"a/1": b""}, "gz"), "test.ZIP": zipped({"a/1": b""})})
    with open_zips({path.name: path for path in tmp_path.iterdir()}, ROOMY) as files:
        assert [file.path for file in files] == ["test/a/1", "train/a/1"]


def test_a_tar_may_hold_a_file_under_two_names_but_no_link_out_of_it(tmp_path):
    folder = write_folder(tmp_path / "in", {"a": b"same"})
    (folder / "b").hardlink_to(folder / "a")
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.add(folder, "")
    assert contents_of(tmp_path / "a.tar") == {"a": b"same", "b": b"same"}

    (folder / "c").symlink_to("a")
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.add(folder, "")
    with pytest.raises(Refusal, match="is a link"):
        contents_of(tmp_path / "a.tar")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (tarred({"../a": b""}), "points outside"),
        (tarred({"a": b"1", "b": b"2"})[:1024], "cut short"),  # between two members
        (tarred({"a": bytes(2000)})[:1024], "cut short"),
        (tarred(CONTENTS, "gz")[:-200], "cut short"),
        (b"", "not a zip or tar"),
    ],
    ids=range(5),
)
def test_a_bad_tar_is_refused(tmp_path, data, message):
    (tmp_path / "a.tar").write_bytes(data)
    with pytest.raises(Refusal, match=message):
        contents_of(tmp_path / "a.tar")


def test_a_compressed_tar_is_not_spooled_past_the_limit(tmp_path):
    (tmp_path / "a.tgz").write_bytes(tarred({"a": bytes(2**23)}, "gz")[:-20])  # its end is never reached
    with pytest.raises(Refusal, match="past the limit of 1 MB"):
        contents_of(tmp_path / "a.tgz", replace(ROOMY, unpacked_bytes=10**6, files=10))


def test_a_deflate64_zip_is_read_and_its_damage_is_noticed(tmp_path):
    long = os.urandom(40_000) + bytes(10**5)  # the code for a long run is where it differs from Deflate
    path = zipped_with_deflate64(tmp_path / "a.zip", CONTENTS | {"long": long})
    assert contents_of(path) == CONTENTS | {"long": long}

    data = bytearray(path.read_bytes())
    data[30_000] ^= 1
    path.write_bytes(data)
    with pytest.raises(Unreadable, match="damaged"):
        contents_of(path)


@pytest.mark.parametrize(
    ("encoding", "folders"),
    [
        ("cp932", ["表面キズ", "表面汚れ", "良品"]),  # the second byte of 表 is a backslash
        ("gbk", ["合格", "缺陷"]),
        ("cp949", ["정상", "불량"]),
        ("cp866", ["брак", "годные"]),
        ("cp850", ["beschädigt", "Größe"]),
    ],
)
def test_a_zip_from_windows_in_another_language_has_its_names(tmp_path, encoding, folders):
    names = [f"{folder}/{number}.png" for folder in folders for number in range(8)]
    (tmp_path / "a.zip").write_bytes(zipped_on_windows(names, encoding))
    assert set(contents_of(tmp_path / "a.zip")) == set(names)
