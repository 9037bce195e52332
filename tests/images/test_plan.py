"""Layouts that can be misread. Each gives the right labels, or a question whose answer does."""

import pytest

from conceptloop.images.masks import pair_masks
from tests.support.files import layout_of, masks, photos, plan_of

NUMBERS = range(1, 9)
TRUTH = {number: "bad" if number % 3 == 0 or number == 1 else "good" for number in NUMBERS}


def placed(pattern, numbers=NUMBERS, make=photos):
    return make(
        *(
            pattern.format(n=n, label=TRUTH[n], half=1 + (n > 4), day=("monday", "tuesday")[n > 4])
            for n in numbers
        )
    )


def table(heading, row, numbers=NUMBERS):
    rows = (
        row.format(n=n, label=TRUTH[n], back=9 - n, odd=n % 2, third=n % 3, wrong=TRUTH[9 - n])
        for n in numbers
    )
    return "\n".join([heading, *rows])


def by_number(contents, **reading):
    found, _ = layout_of(contents, **reading)
    numbered = {int(path.rpartition("/")[2].partition(".")[0]): said for path, said in found.items()}
    assert len(numbered) == len(found)
    return numbered


def labels(contents, **reading):
    return {number: label for number, (label, _) in by_number(contents, **reading).items()}


FLAT, FOLDERS = placed("{n}.jpg"), placed("{label}/{n}.jpg")
LABELS = table("file,label", "{n}.jpg,{label}")
CLEAR = {
    "days and a table": placed("{day}/{n}.jpg") | {"qa.csv": table("Image,Defect", "{n}.jpg,{label}")},
    "parts and a table": placed("part_{half}/{n}.jpg")
    | {"meta.csv": table("image_id,dx,age", "{n},{label},{odd}")},
    "an id that counts rows": FLAT
    | {"t.csv": table("ID,Image number,label", "{back},{n},{label}", NUMBERS[::-1])},
    "positions": FLAT | {"t.csv": table("Image,Defect,x,y", "{n}.jpg,{label},{odd},{third}")},
    "a sample submission": FLAT
    | {"train_labels.csv": LABELS, "sample_submission.csv": table("id,label", "{n},0")},
    "predictions": FOLDERS | {"predictions.csv": table("file,label", "{n}.jpg,{wrong}")},
    "masks as namesakes": FOLDERS | placed("{label}/{n}.png", make=masks),
    "masks with an ending": FOLDERS | placed("{label}/{n}_mask.png", make=masks),
    "exported masks": FOLDERS | placed("outlines/{label}/{n}.jpg.png", make=masks),
    "a folder of masks": placed("images/{label}/{n}.jpg") | placed("masks/{label}/{n}.png", make=masks),
    "masks in each class": placed("{label}/images/{n}.png") | placed("{label}/masks/{n}.png", make=masks),
    "a column of masks": placed("images/{n}.png")
    | placed("masks/{n}.png", make=masks)
    | {"t.csv": table("img_path,mask_path,label", "images/{n}.png,masks/{n}.png,{label}")},
    "absent photos first": FLAT
    | {"t.csv": table("Bild,Befund\n" + "\n".join(f"{n},good" for n in range(100, 2100)), "{n},{label}")},
    "cameras inside classes": placed("{label}/camera {half}/{n}.jpg"),
    "a text file for each photo": FOLDERS | {f"{TRUTH[n]}/{n}.txt": "1 0.5 0.5\n2 0.1 0.1" for n in NUMBERS},
}


@pytest.mark.parametrize("case", CLEAR)
def test_a_layout_that_leaves_no_doubt_needs_no_question(case):
    assert labels(CLEAR[case]) == TRUTH


DOUBTFUL = {
    "folders or a table": (
        placed("Halle {half}/{n}.jpg") | {"t.csv": table("Bild;Befund", "{n}.jpg;{label}")},
        {"labels": "t.csv"},
    ),
    "days, and a column that sounds like a circumstance": (
        placed("{day}/{n}.jpg") | {"t.csv": table("file,Part condition", "{n}.jpg,{label}")},
        {"labels": "t.csv"},
    ),
    "a table that contradicts the folders": (
        FOLDERS | {"t.csv": table("file,label", "{n}.jpg,{wrong}")},
        {"labels": "folders"},
    ),
    "two tables": (
        FLAT | {"old.csv": table("file,label", "{n}.jpg,{wrong}"), "new.csv": LABELS},
        {"labels": "new.csv"},
    ),
    "a blank form": (
        FLAT
        | photos(*(f"t{n}.jpg" for n in NUMBERS))
        | {"train.csv": LABELS, "test.csv": table("file,label", "t{n}.jpg,good")},
        {"labels": "train.csv"},
    ),
    "two columns of numbers": (
        FLAT | {"t.csv": table("Nr,Foto,label", "{back},{n},{label}")},
        {"file_column": "Foto"},
    ),
    "two columns of words": (
        FLAT | {"t.csv": table("file,Farbe,Befund", "{n}.jpg,{wrong},{label}")},
        {"label_column": "Befund"},
    ),
    "classes inside days": (placed("{day}/{label}/{n}.jpg"), {"class_level": "2"}),
    "masks that look like photos": (FOLDERS | placed("{label}/{n}_mask.png"), {"mask_files": "skip"}),
}


@pytest.mark.parametrize("case", DOUBTFUL)
def test_a_doubt_is_a_question_that_names_its_option_and_offers_the_truth(case):
    contents, answer = DOUBTFUL[case]
    plan, ((name, value),) = plan_of(contents), answer.items()
    (question,) = plan.open_questions
    assert question.name == name and value in [option.value for option in question.options]
    assert f"--{name.replace('_', '-')} " in plan.problem and not plan.classes
    assert labels(contents, **answer) == TRUTH


@pytest.mark.parametrize(
    ("first", "second", "split"),
    [
        ("training_set", "test_set", "test"),
        ("seg_train/seg_train", "seg_test/seg_test", "test"),
        ("train", "eval", "test"),
        ("TrainData", "val2017", "val"),
        ("train", "challenge", "challenge"),
    ],
)
def test_split_folders_are_never_classes(first, second, split):
    contents = placed(first + "/{label}/{n}.jpg", range(1, 5)) | placed(
        second + "/{label}/{n}.jpg", range(5, 9)
    )
    assert by_number(contents) == {n: (TRUTH[n], "train" if n < 5 else split) for n in NUMBERS}


@pytest.mark.parametrize("folder", ["test1", "test/unknown", "seg_pred/seg_pred"])
def test_a_split_without_classes_is_left_out(folder):
    contents = placed("train/{label}/{n}.jpg") | photos(f"{folder}/20.jpg")
    contents |= placed("val/{label}/{n}0.jpg", (4, 6)) if "pred" in folder else {}
    plan = plan_of(contents)
    assert plan.classes == ["bad", "good"]
    assert [(each.count, each.examples[0].file) for each in plan.left_out] == [(1, f"{folder}/20.jpg")]


@pytest.mark.parametrize("above", ["train/", ""])
def test_a_table_completes_class_folders_with_a_flat_split(above):
    contents = placed(above + "{label}/{n}.jpg", range(1, 5)) | placed("val/{n}.jpg", range(5, 9))
    contents["val.csv"] = table("file,label", "{n}.jpg,{label}", range(5, 9))
    assert by_number(contents) == {n: (TRUTH[n], "val" if n > 4 else above[:-1] or None) for n in NUMBERS}


def test_a_column_that_says_yes_or_no_to_a_split_gives_it():
    found = by_number(FLAT | {"t.csv": table("name,label,is_valid", "{n}.jpg,{label},{odd}")})
    assert found == {n: (TRUTH[n], "val" if n % 2 else "train") for n in NUMBERS}


def test_numbered_splits_are_asked_about_all_at_once():
    contents = placed("{half}/{n}.jpg") | {"t.csv": table("file,label,split", "{n}.jpg,{label},{third}")}
    assert [question.name for question in plan_of(contents).open_questions] == [
        "split:0",
        "split:1",
        "split:2",
    ]
    meant = {"0": "test", "1": "train", "2": "val"}
    assert by_number(contents, splits=meant) == {n: (TRUTH[n], meant[str(n % 3)]) for n in NUMBERS}


def test_one_class_for_all_does_not_silently_overrule_a_folder():
    contents, known = photos("week 2/1.jpg", "week 2/Bad/2.jpg"), ["bad", "good"]
    assert [question.name for question in plan_of(contents, known, "good").open_questions] == ["label_from"]
    assert labels(contents, known=known, label="good", label_from="files") == {1: "good", 2: "bad"}
    assert labels(contents, known=known, label="good", label_from="all") == {1: "good", 2: "good"}


def test_a_class_of_photos_may_be_called_mask():
    assert plan_of(photos("mask/a.png", "mask/b.png", "no_mask/c.png", "bare/d.png")).images == 4


def test_the_plan_counts_classes_and_says_what_is_left_out_and_why():
    contents = FOLDERS | placed("{label}/{n}_mask.png", make=masks) | photos("good/old/9.jpg", "logo.png")
    plan = plan_of(contents, exclude=("old", "*.bmp"))
    assert (plan.classes, plan.counts, plan.problem) == (["bad", "good"], {"drawn": [3, 5]}, None)
    assert {each.kind: each.count for each in plan.left_out} == {"excluded": 1, "mask": 8, "unlabelled": 1}
    assert all(
        path.startswith(name)
        for name, paths in zip(plan.classes, plan.samples, strict=True)
        for path in paths
    )
    assert "No file matches “*.bmp”." in plan.notes and any(
        "point NAME --masks" in note for note in plan.notes
    )


def test_an_answer_that_fits_nothing_is_refused_with_those_that_do():
    contents = FLAT | {"t.csv": LABELS}
    assert "t.csv has no column “dx”" in plan_of(contents, label_column="dx").problem
    assert "“u.csv” does not give the photos' labels" in plan_of(contents, labels="u.csv").problem


def test_a_named_label_column_is_never_ignored():
    contents = FOLDERS | {"t.csv": table("file,bench", "{n}.jpg,b{odd}")}
    assert plan_of(contents).classes == plan_of(contents, labels="t.csv").classes == ["bad", "good"]
    assert plan_of(contents, labels="t.csv").columns == ["bench"]
    assert plan_of(contents, label_column="bench").classes == ["b0", "b1"]
    assert "no column “bench”" in plan_of(FOLDERS, label_column="bench").problem
    assert "several yes/no outputs" in plan_of(FOLDERS, target="bad").problem


def test_the_row_of_an_excluded_photo_is_not_missing_it():
    assert [each.kind for each in plan_of(FLAT | {"t.csv": LABELS}, exclude=("1.jpg",)).left_out] == [
        "excluded"
    ]


def test_other_columns_and_sub_folders_are_kept_but_not_who_the_patient_is():
    rows = table("file,label,site,Patient ID", "{n}.jpg,{label},s{odd},P{third}")
    entry = layout_of(placed("set/{day}/{n}.jpg") | {"t.csv": rows})[1].entries[0]
    assert (entry.columns, entry.group) == ({"sub-folder": "monday", "site": "s1"}, "p1")


@pytest.mark.parametrize(
    "rows",
    [
        "Image Index,Finding Labels\n1.jpg,Effusion|Mass\n2.jpg,No Finding\n3.jpg,Mass\n4.jpg,Edema|Effusion",
        'file,tags\n1.jpg,"Mass, Effusion"\n2.jpg,\n3.jpg,Mass\n4.jpg,"Edema, effusion"\n4.jpg,Effusion',
        "Path,Sex,Edema,Effusion,Mass\n1.jpg,F,0,1,1\n2.jpg,F,0,0,0\n3.jpg,M,0,0,1\n4.jpg,M,1.0,1.0,0.0",
    ],
)
def test_several_outputs_ask_for_the_target_and_keep_every_truth(rows):
    contents = placed("{n}.jpg", range(1, 5)) | {"t.csv": rows}
    (question,) = plan_of(contents).open_questions
    assert [option.value for option in question.options][:3] == ["Edema", "Effusion", "Mass"]
    assert plan_of(contents, target="mass").classes == ["no Mass", "Mass"]
    found = [(entry.label, entry.outputs) for entry in layout_of(contents, target="Mass")[1].entries]
    assert found == [("Mass", [0, 1, 1]), ("no Mass", [0, 0, 0]), ("Mass", [0, 0, 1]), ("no Mass", [1, 1, 0])]
    assert plan_of(contents, ["Mass", "Edema", "Effusion"], target="Mass").outputs == [
        "Mass",
        "Edema",
        "Effusion",
    ]


def test_a_photo_whose_target_is_uncertain_is_left_out():
    rows = "file,Edema,Mass\n1.jpg,1,1\n2.jpg,-1,0\n3.jpg,0,"
    found, listing = layout_of(placed("{n}.jpg", range(1, 4)) | {"t.csv": rows}, target="Edema")
    assert list(found) == ["1.jpg", "3.jpg"] and listing.entries[1].outputs == [0, -1]


@pytest.mark.parametrize(
    "pattern", ["{label}/1.jpg.png", "{label}/1.png", "{label}/masks/1_mask.png", "gt/{label}/1.png"]
)
def test_masks_that_were_left_out_find_their_photos(pattern):
    paths = {f"{label}/1.jpg": pattern.format(label=label) for label in ("ok", "bad")}
    assert pair_masks([*paths.values(), *paths], paths) == paths
