import io
import re

import numpy as np
import pydicom
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pydicom import Dataset, uid

from conceptloop.images.decode import check_header, decode
from conceptloop.images.dicom import stripped
from conceptloop.images.kinds import Unreadable
from conceptloop.images.patients import conceal, conceal_one
from tests.support.files import in_memory, noise, photos
from tests.support.scans import ENCODINGS, scan

pytestmark = pytest.mark.filterwarnings("ignore:::pydicom")  # as in the product

GREY = noise(0, (20, 30))[..., 0]
PERSONAL = re.compile("zyxwell|quorra|7734901|1961", re.IGNORECASE)


def photo(data):
    return decode(data, window=None, max_pixels=10**6)


def shown(data):
    return np.asarray(photo(data).image).astype(int)


def concealed(contents, key="key"):
    return conceal(in_memory(contents), key)


def other_patient(number, **tags):
    details = {"PatientName": f"Roe^Jo{'abcdefghijklmnopqrstuvwxyz'[number]}", "PatientID": f"P{number:05}"}
    return scan(GREY, **details | {"PatientBirthDate": ""} | tags)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_encoding_gives_the_picture_also_once_the_patient_is_stripped(encoding):
    data = ENCODINGS[encoding](GREY, Manufacturer="Acme", InstitutionName="Klinik Süd", ViewPosition="PA")
    assert np.abs(shown(data) - GREY).max() <= encoding.startswith("lossy")
    assert photo(data).columns == {
        "maker": "Acme",
        "site": "Klinik Süd",
        "view": "PA",
        "original size": "30 × 20",
    }

    stored = stripped(data)
    assert not PERSONAL.search(str(pydicom.dcmread(io.BytesIO(stored))))
    assert np.array_equal(shown(stored), shown(data)) and photo(stored).columns == photo(data).columns
    (file,), _ = concealed({"IM0001": data})
    assert file.is_image and file.patient


def test_a_file_without_the_preamble_is_read():
    data = ENCODINGS["implicit"](GREY)
    bare = data[144 + int.from_bytes(data[140:144], "little") :]
    assert np.array_equal(shown(bare), GREY) and np.array_equal(shown(stripped(bare)), GREY)


def test_a_window_cuts_off_what_lies_outside_it():
    values = np.array([[0, 1000, 1100, 1200, 4000]], np.uint16)
    found = shown(scan(values, RescaleSlope=1, RescaleIntercept=-1024, WindowCenter=76, WindowWidth=200))
    assert found.tolist() == [[0, 0, 128, 255, 255]]


def test_a_lookup_table_is_applied():
    table = Dataset()
    table.add_new("LUTDescriptor", "US", [4, 10, 12])
    table.add_new("LUTData", "US", [0, 4095, 819, 2457])
    values = np.array([[0, 11, 12, 900]], np.uint16)
    assert shown(scan(values, VOILUTSequence=[table])).tolist() == [[0, 255, 51, 153]]


@pytest.mark.parametrize("kind", ["MONOCHROME2", "MONOCHROME1"])
def test_twelve_bits_that_are_declared_as_sixteen_keep_their_contrast(kind):
    found = shown(scan(GREY * np.uint16(16), PhotometricInterpretation=kind))
    assert np.abs((found if kind == "MONOCHROME2" else 255 - found) - GREY).max() <= 1


@pytest.mark.parametrize(
    ("syntax", "kind"),
    [
        (uid.ExplicitVRLittleEndian, "RGB"),
        (uid.JPEGLSLossless, "RGB"),
        (uid.JPEG2000Lossless, "YBR_RCT"),
        (uid.JPEGBaseline8Bit, "YBR_FULL"),
        (uid.JPEGBaseline8Bit, "YBR_FULL_422"),
    ],
)
def test_colour_comes_out_as_rgb(syntax, kind):
    colours = noise(1, (16, 24))
    assert np.abs(shown(scan(colours, syntax, PhotometricInterpretation=kind)) - colours).max() <= 4


@pytest.mark.parametrize(
    ("tags", "reason"),
    [
        ({"NumberOfFrames": 2, "Rows": 10}, "is a volume or a clip of 2 frames"),
        ({"BurnedInAnnotation": "YES"}, "details are written in the picture"),
        ({"Rows": 60_000}, "past the limit"),
    ],
)
def test_what_is_not_one_showable_picture_is_refused_by_its_header(tags, reason):
    with pytest.raises(Unreadable, match=reason):
        check_header(scan(GREY, **tags), max_pixels=10**6)


def test_a_slice_of_a_volume_is_said_to_be_one():
    assert photo(scan(GREY, Modality="CT")).traits == ("slice",)


@settings(max_examples=150)
@given(st.sampled_from(sorted(ENCODINGS)), st.data())
def test_damage_gives_a_picture_or_a_reason_that_names_nobody(encoding, data):
    content = bytearray(ENCODINGS[encoding](GREY))
    for place in data.draw(st.lists(st.integers(132, len(content) - 1), max_size=3)):
        content[place] = data.draw(st.integers(0, 255))
    content = bytes(content[: data.draw(st.integers(132, 2 * len(content)))])
    concealed({"IM1": content})
    try:
        photo(content)
    except Unreadable as reason:
        assert not PERSONAL.search(str(reason))


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_file_that_is_cut_short_gives_no_picture(encoding):
    with pytest.raises(Unreadable, match="cut short"):
        photo(ENCODINGS[encoding](GREY)[:-150])


@pytest.mark.parametrize(
    "path",
    [
        "ill/Zyxwell_Quorra/IM1",
        "ill/ZYXWELL/1.2.840.1.dcm",
        "ill/quorrazyxwell2024.dcm",
        "ill/Quorra.Zyxwell",
        "ill/mrn7734901/a.dcm",
        "ill/7734901.dcm",
        "ill/chest 04.03.1961.dcm",
    ],
)
def test_a_path_loses_the_patient_and_keeps_the_class_and_its_row_in_the_table(path):
    contents = {path: scan(GREY), "well/1.dcm": other_patient(1), "notes/Quorra Zyxwell.pdf": b"%PDF"}
    files, veil = concealed(contents)
    assert not PERSONAL.search(str([(file.path, file.patient) for file in files]))
    assert [file.path.split("/")[0] for file in files if file.is_image] == ["ill", "well"]

    rows = veil.table([[path.replace("/", "\\"), "1", "Zyxwell, Quorra", "MRN-7734901", "03/04/1961"]])
    assert rows[0][:2] == [files[0].path.replace("/", "\\"), "1"]
    assert not PERSONAL.search(str(rows))


def test_a_class_or_split_that_is_also_a_surname_stays():
    contents = {f"test/Good/{number}.dcm": other_patient(number) for number in range(6)}
    contents["test/Good/Good.dcm"] = other_patient(6, PatientName="Good^Test", PatientID="1")
    files, veil = concealed(contents)
    assert [file.path for file in files] == sorted(contents)
    rows = [["label", "split"], ["Good", "test"], ["1", "train"]]
    assert veil.table(rows) == rows


def test_a_column_of_first_names_is_hidden():
    _, veil = concealed({f"{number}.dcm": other_patient(number) for number in range(3)})
    rows = veil.table([["first name"], ["Joa"], ["Job"], ["Joc"]])
    assert [cell[:7] for (cell,) in rows] == ["first n", "hidden-", "hidden-", "hidden-"]


def test_the_pseudonym_follows_the_patient_and_the_key():
    contents = {"a": scan(GREY), "b": scan(GREY[::-1]), "c": other_patient(1)}
    first, second, other = (file.patient for file in concealed(contents)[0])
    assert first == second != other
    assert concealed({"later": scan(GREY)})[0][0].patient == first
    assert concealed(contents, "another key")[0][0].patient != first


def test_one_id_that_an_anonymiser_gave_to_all_makes_no_group():
    files, _ = concealed({f"{number}": scan(GREY) for number in range(20)})
    assert {file.patient for file in files} == {None}


def test_other_files_are_left_as_they_are():
    files, veil = concealed(photos("a/1.png") | {"README": b"Hello", "DICOMDIR": scan(GREY)})
    assert [file.path for file in files if file.is_image] == ["a/1.png"]
    assert veil.table([["a"]]) == [["a"]]


def test_a_single_file_is_stored_without_the_patient():
    name, data = conceal_one("Zyxwell.dcm", scan(GREY))
    assert not PERSONAL.search(f"{name} {data}")
    assert np.array_equal(Image.fromarray(GREY), shown(data))
