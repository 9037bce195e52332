import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from conceptloop.errors import Refusal
from conceptloop.images.layout import read_layout
from conceptloop.images.sources import open_path
from tests.support.files import ROOMY, layout_of, photos, workbook, write_folder

IMAGES = photos("img/Pièce 1.JPG", "img/2.png", "img/3.png")
RIGHT = {"img/Pièce 1.JPG": ("rayé", None), "img/2.png": ("ok", None), "img/3.png": ("ok", None)}
PLAIN = "file,label\nPièce 1.JPG,rayé\n2.png,ok\n3.png,ok\n"

FORMS = {
    "plain": PLAIN,
    "semicolons": PLAIN.replace(",", ";"),
    "tabs": PLAIN.replace(",", "\t"),
    "a byte order mark": PLAIN.encode("utf-8-sig"),
    "Excel on Windows": PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old Mac line ends": PLAIN.replace("\n", "\r"),
    "a separator hint": "sep=;\n" + PLAIN.replace(",", ";"),
    "title rows": "Inspection, week 12\nLabels by line 2,\n\n" + PLAIN,
    "empty rows and columns": ",,,\n,file,label,\n,Pièce 1.JPG,rayé,\n,,,\n,2.png,ok,\n,3.png,ok,\n,,,\n",
    "a footer": PLAIN + "\nTotal,3\nExported from the line\n",
    "a repeated heading": PLAIN.replace("2.png", "file,label\n2.png"),
    "spaces and quotes": ' File Name , "Class"\n"Pièce 1.JPG" , rayé\n 2.png, "ok"\n3.png ,ok ',
    "no heading": PLAIN.partition("\n")[2],
    "a title and no heading": "Week 12\n" + PLAIN.partition("\n")[2],
    "other headings": "Befund;Bild\nrayé;Pièce 1.JPG\nok;2.png\nok;3.png",
    "backslashes": "file,label\nimg\\Pièce 1.JPG,rayé\n.\\img\\2.png,ok\nC:\\Users\\me\\img\\3.png,ok",
    "other letter case": "FILE,LABEL\nPIÈCE 1.jpg,rayé\n2.PNG,ok\nIMG/3.png,ok",
    "no suffixes": "id,label\nPièce 1,rayé\n2,ok\n3,ok",
    "pandas' index": ",file,label\n1,Pièce 1.JPG,rayé\n2,3.png,ok\n3,2.png,ok",
    "more columns": 'no,image,label,note\n1,Pièce 1.JPG,rayé,"see\nabove"\n2,2.png,ok,\n3,3.png,ok',
    "Excel's default on Windows": PLAIN.replace(",", ";").replace("\n", "\r\n").encode("cp1252"),
    "Excel's Unicode text": PLAIN.replace(",", "\t").encode("utf-16"),
    "spaces and no heading": PLAIN.partition("\n")[2].replace(",", " "),
    "spaces that align": 'image   class\n"Pièce 1.JPG"  rayé\n2.png   ok\n3.png   ok  \n',
    "a column for each class": "image,rayé,ok\nPièce 1.JPG,1.0,0.0\n2.png,0.0,1.0\n3.png,0.0,1.0",
    "a cross in the class's column": "image;rayé;ok\nPièce 1.JPG;x;\n2.png;;x\n3.png;;X",
    "a name and a number": "file,class_id,class_name\nPièce 1.JPG,1,rayé\n2.png,0,ok\n3.png,0,ok",
    "a cell of 140,000 characters": PLAIN.replace("label", "label,rle").replace("é", "é," + "1 " * 70_000),
    "a row twice": PLAIN + "2.png,ok\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_the_table_gives_the_same_labels(form):
    found, listing = layout_of(IMAGES | {"labels.csv": FORMS[form]})
    assert (found, listing.skipped) == (RIGHT, [])


names = (
    st.text("abcXYZ019 ,;'\"-_éßжё良", min_size=1, max_size=8)
    .map(str.strip)
    .filter(str.isprintable)
    .filter(bool)
)


@given(
    st.lists(names, min_size=2, max_size=6, unique_by=lambda name: " ".join(name.casefold().split())),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_a_csv_writer_wrote_is_read_back(labels, delimiter, encoding, quoting):
    rows = {f"{number} {label}.png": label for number, label in enumerate(labels)}
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows([("file", "label"), *rows.items()])
    found, _ = layout_of(
        dict.fromkeys(rows, b"") | {"labels.csv": text.getvalue().encode(encoding)}, target="none"
    )
    assert found == {path: (label, None) for path, label in rows.items()}


def test_a_workbook_is_read_with_its_numbers_and_a_sheet_for_each_split():
    sheets = {
        "About": [["Week 12"]],
        "train": [["id", "label"], [1, 0], [2, 1.0]],
        "test": [["id", "label"], [3, 1]],
    }
    found, _ = layout_of(photos("001.png", "002.png", "003.png") | {"labels.xlsx": workbook(**sheets)})
    assert found == {"001.png": ("0", "train"), "002.png": ("1", "train"), "003.png": ("1", "test")}


def test_labels_in_another_code_page_are_asked_about():
    contents = IMAGES | {"labels.csv": "file,label\n2.png,不良\n3.png,良品".encode("cp932")}
    with pytest.raises(Refusal, match="--encoding"):
        layout_of(contents)
    assert {label for label, _ in layout_of(contents, encoding="cp932")[0].values()} == {"不良", "良品"}


def test_splits_and_groups_are_read():
    table = "Patient ID;file;label;Split\nP1;Pièce 1.JPG;a;Train\np1;2.png;b;\n7;3.png;b;VALIDATION"
    _, listing = layout_of(IMAGES | {"labels.csv": table})
    found = {entry.file.path: (entry.split, entry.group) for entry in listing.entries}
    assert found == {"img/Pièce 1.JPG": ("train", "p1"), "img/2.png": (None, "p1"), "img/3.png": ("val", "7")}


def test_a_table_for_each_split_gives_the_splits():
    images = photos("train/1.png", "train/2.png", "test/1.png")
    found, _ = layout_of(images | {"train.csv": "file,label\n1.png,a\n2.png,b", "test_labels.csv": "1.png,b"})
    assert found == {
        "train/1.png": ("a", "train"),
        "train/2.png": ("b", "train"),
        "test/1.png": ("b", "test"),
    }


def test_labels_differ_only_in_what_people_mean():
    table = "file,label\nPièce 1.JPG,OK\n2.png,ok\n3.png,ok\n4.png,1.0\n5.png,1\n6.png,1.00e+00\n7.png,ｏｋ."
    found, listing = layout_of(
        IMAGES | photos(*(f"img/{number}.png" for number in range(4, 8))) | {"labels.csv": table}
    )
    assert sorted(label for label, _ in found.values()) == ["1"] * 3 + ["ok"] * 4
    assert "“OK” is taken for “ok”." in listing.notes


def test_rows_and_files_that_do_not_meet_are_reported():
    table = "file,label\ngone.png,a\nPièce 1.JPG,a\nPièce 1.JPG,b\n2.png,\n4.png,a\n"
    found, listing = layout_of(IMAGES | photos("img/4.png") | {"labels.csv": table})
    assert list(found) == ["img/4.png"]
    kinds = {each.file: each.kind for each in listing.skipped}
    assert kinds == {
        "gone.png": "missing",
        "img/Pièce 1.JPG": "conflict",
        "img/2.png": "unlabelled",
        "img/3.png": "unlabelled",
    }
    assert "labels.csv, line 2" in listing.skipped[0].reason


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("file,line,shift\n2.png,a,x\n3.png,a,x", "--label-column with one of “line”, “shift”"),
        ("file,label,label\n2.png,a,b\n3.png,b,a", r"--label-column with one of “label”, “label \(3\)”"),
        ("file,label,split\n2.png,a,train\n3.png,b,tset", "--split tset=X"),
        ("file\n2.png\n3.png", "no column of classes"),
        ("file,label\n7.png,a\n8.png,b", "No column of labels.csv names the images"),
        ('file,label\n2.png,"a\n3.png,b\nPièce 1.JPG,b\n', "quotation mark"),
    ],
)
def test_an_unclear_table_is_refused_with_the_cause(table, message):
    with pytest.raises(Refusal, match=message):
        layout_of(IMAGES | {"labels.csv": table})


def test_a_name_that_could_mean_two_files_is_refused():
    with pytest.raises(Refusal, match=r"line 2: “1\.png” could be “x/1\.png”, “y/1\.png”"):
        layout_of(photos("x/1.png", "y/1.png") | {"labels.csv": "file,label\n1.png,a"}, labels="labels.csv")


def test_a_table_about_something_else_leaves_class_folders_alone():
    images = photos("a/1.png", "a/2.png", "b/3.png", "b/4.png")
    tables = {
        "benches.csv": "file,bench\n1.png,dark\n2.png,dark\n3.png,light\n4.png,light",
        "prices.csv": "part,price\nbolt,0.5",
        "again.csv": "file,kind\n1.png,A\n3.png,B",
    }
    assert layout_of(images | tables)[0] == layout_of(images)[0]


def test_a_table_may_add_groups_to_class_folders():
    _, listing = layout_of(photos("a/1.png", "b/1.png") | {"lots.csv": "path,batch\na/1.png,7\nb/1.png,8"})
    assert [(entry.label, entry.group) for entry in listing.entries] == [("a", "7"), ("b", "8")]


def test_naming_a_table_picks_it_from_among_others(tmp_path):
    write_folder(tmp_path, IMAGES | {"old.csv": PLAIN.replace("ok", "bad"), "new.csv": PLAIN})
    with open_path(tmp_path / "new.csv", ROOMY) as files:
        assert {entry.label for entry in read_layout(files).entries} == {"rayé", "ok"}
