import stat
import unicodedata
import zipfile
from dataclasses import replace

import pytest

from conceptloop.errors import Refusal
from conceptloop.images.classes import class_order
from conceptloop.images.layout import read_layout
from conceptloop.images.sources import open_path, open_zips
from tests.support.files import ROOMY, layout_of, photos, write_folder, zipped


@pytest.fixture(params=["folder", "zip"])
def listed(request, tmp_path):
    """The listing of some contents, from a real folder or a real zip."""

    def list_them(contents, limits=ROOMY):
        path = tmp_path / "images"
        write_folder(path, contents) if request.param == "folder" else path.write_bytes(zipped(contents))
        with open_path(path, limits) as files:
            assert all(file.read() == contents[file.path] for file in files)
            return read_layout(files)

    return list_them


def facts(listing):
    return {(entry.label, entry.split, entry.file.path.rpartition("/")[2]) for entry in listing.entries}


@pytest.mark.parametrize("wrapper", ["", "data/", "export 2024/data/data/"])
def test_class_folders_are_found_inside_any_wrapper(listed, wrapper):
    listing = listed(photos(*(wrapper + path for path in ("a/1.png", "a/day 2/2.png", "b/3.png"))))
    assert facts(listing) == {("a", None, "1.png"), ("a", None, "2.png"), ("b", None, "3.png")}


@pytest.mark.parametrize("wrapper", ["", "data/v1/"])
@pytest.mark.parametrize(
    "names", [("train", "val", "test"), ("Train", "VALID", "Test"), ("training", "Validation", "testing")]
)
def test_given_splits_are_read_in_any_spelling(listed, wrapper, names):
    listing = listed(photos(*(f"{wrapper}{name}/{label}/1.png" for name in names for label in "ab")))
    assert facts(listing) == {(label, split, "1.png") for label in "ab" for split in ("train", "val", "test")}


@pytest.mark.parametrize(
    "paths",
    [
        ("train/train/a/1.png", "train/train/b/2.png", "test/images/b/3.png"),
        ("a/train/1.png", "b/train/2.png", "b/test/3.png"),
        ("train/a/1.png", "train/b/2.png", "test/B/3.png"),
        ("train/a/1.png", "train/b/2.png", "test/b/day 1/3.png"),
    ],
)
def test_other_nestings_give_the_same(paths):
    assert list(map(layout_of(photos(*paths))[0].get, paths)) == [
        ("a", "train"),
        ("b", "train"),
        ("b", "test"),
    ]


@pytest.mark.parametrize("names", [("valid", "invalid"), ("train", "car"), ("A", "a")])
def test_a_class_may_have_any_name(names):
    found, _ = layout_of(photos(*(f"{name}/1.png" for name in names)))
    assert set(found.values()) == {(name, None) for name in names}


def test_clutter_makes_no_class_and_shifts_no_label(listed):
    clutter = (
        ".ipynb_checkpoints/1.jpg",
        "d/.ipynb_checkpoints/1.jpg",
        "d/a/.ipynb_checkpoints/1.jpg",
        ".DS_Store",
    )
    more = ("d/Thumbs.db", "d/a/Thumbs.db", "__MACOSX/d/a/._1.png", "d/a/._1.png")
    listing = listed(photos("d/a/1.png", "d/b/1.png", *clutter, *more))
    assert class_order(listing.entries, None, limit=10) == ["a", "b"]
    assert (len(listing.entries), listing.skipped, listing.notes) == (2, [], [])


def test_strays_are_reported_and_do_not_hide_the_classes():
    found, listing = layout_of(
        photos("preview.png", "d/train/a/1.png", "d/train/b/1.png", "d/test/9.png") | {"README.txt": "hi"}
    )
    assert set(found.values()) == {("a", "train"), ("b", "train")}
    assert {each.file for each in listing.skipped} == {"preview.png", "d/test/9.png"}
    assert "README.txt" in listing.notes[0]


def test_names_stay_as_typed(listed):
    decomposed = unicodedata.normalize("NFD", "rayé/é.png")
    paths = ["良品/IMG_1.JPG", "良品/фото 1.png", "not ok/IMG_1.JPG", "not ok/a&b <1>.Tiff", decomposed]
    assert [entry.file.path for entry in listed(photos(*paths)).entries] == sorted(paths)


def test_a_zip_from_macos_or_powershell_has_its_names(tmp_path):
    content = zipped(photos("rayXX/1.png", "ok\\2.png")).replace(b"rayXX", "rayé".encode())
    (tmp_path / "a.zip").write_bytes(content)
    with open_path(tmp_path / "a.zip", ROOMY) as files:
        assert [file.path for file in files] == ["ok/2.png", "rayé/1.png"]


def test_several_zips_are_folders(tmp_path):
    write_folder(
        tmp_path,
        {"train.zip": zipped(photos("a/1.png", "b/1.png")), "test.zip": zipped(photos("test/b/1.png"))},
    )
    with open_zips({path.name: path for path in tmp_path.iterdir()}, ROOMY) as files:
        assert facts(read_layout(files)) == {
            ("a", "train", "1.png"),
            ("b", "train", "1.png"),
            ("b", "test", "1.png"),
        }


def test_linked_folders_are_followed_but_not_in_a_circle(tmp_path):
    write_folder(tmp_path, photos("elsewhere/1.png", "set/b/2.png"))
    (tmp_path / "set/a").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "set/b/again").symlink_to(tmp_path / "set")
    with open_path(tmp_path / "set", ROOMY) as files:
        assert [file.path for file in files] == ["a/1.png", "b/2.png"]


def test_classes_sort_as_in_torchvision_unless_their_order_is_given():
    entries = layout_of(photos("1/a.png", "2/a.png", "10/a.png"))[1].entries
    assert class_order(entries, None, limit=3) == ["1", "10", "2"]
    assert class_order(entries, ["1", "2", "10", "11"], limit=4) == ["1", "2", "10", "11"]
    with pytest.raises(Refusal, match="images of “10”"):
        class_order(entries, ["1", "2"], limit=3)
    with pytest.raises(Refusal, match="3 classes, past the limit of 2"):
        class_order(entries, None, limit=2)


def test_more_photos_may_be_of_one_class():
    found, _ = layout_of(photos("week 2/OK/monday/1.png"), known=["bad", "ok"])
    assert list(found.values()) == [("ok", None)]


@pytest.mark.parametrize("paths", [("1.png", "2.png"), ("a/1.png", "a/2.png"), ("train/1.png", "test/2.png")])
def test_images_without_classes_are_refused_with_the_remedy(paths):
    with pytest.raises(Refusal, match="one folder for each of two or more classes"):
        layout_of(photos(*paths))


@pytest.mark.parametrize(
    ("limit", "message"),
    [({"files": 2}, "more than 2 files"), ({"unpacked_bytes": 1000}, "past the limit of 1 kB")],
)
def test_input_past_a_limit_is_refused_before_any_file_is_read(listed, limit, message):
    with pytest.raises(Refusal, match=message):
        listed(photos("a/1.png", "a/2.png", "b/3.png"), replace(ROOMY, **limit))


def _link():
    member = zipfile.ZipInfo("a/2.png")
    member.external_attr = (stat.S_IFLNK | 0o777) << 16
    return member


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (name, "points outside")
        for name in ("../1.png", "a/../../1.png", "..\\1.png", "/tmp/1.png", "C:\\1.png")
    ]
    + [(_link(), "is a link")],
)
def test_a_zip_that_reaches_outside_itself_is_refused(tmp_path, name, message):
    (tmp_path / "a.zip").write_bytes(zipped(photos("a/1.png") | {name: b"1.png"}))
    with pytest.raises(Refusal, match=message), open_path(tmp_path / "a.zip", ROOMY):
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["a.zip"]


def test_a_zip_that_is_cut_short_is_refused(tmp_path):
    (tmp_path / "a.zip").write_bytes(zipped(photos("a/1.png"))[:-30])
    with pytest.raises(Refusal, match="cut short"), open_path(tmp_path / "a.zip", ROOMY):
        pass


def test_a_zip_bomb_is_refused_by_its_directory(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a/1.png", b"")
        archive.getinfo("a/1.png").file_size = 2 * 10**9
    with pytest.raises(Refusal, match="unpacks to 2 GB"), open_path(tmp_path / "a.zip", ROOMY):
        pass
