"""One labelled set, written in random layouts. Reading gives its labels or a question, and never others."""

import csv
import io
import random

from conceptloop.images.plan import make_plan
from conceptloop.images.questions import SPLIT, Reading
from tests.support.files import in_memory, masks, photos, workbook

CLASSES = [("good", "bad"), ("cat", "dog", "émeu"), ("0", "1", "2"), ("rolled in", "Kratzer"), ("1", "2")]
SPLITS = [("train", "test"), ("training_set", "test_set"), ("Train", "valid"), ("seg_train", "seg_test")]
HOLDERS = [("monday", "tuesday"), ("part_1", "part_2"), ("Halle Nord", "Halle Süd"), ("a", "b")]
PHOTO, MASK = photos("photo")["photo"], masks("mask")["mask"]


def write_table(draw, rows, name):
    if draw.random() < 0.1:
        return {f"{name}.xlsx": workbook(Sheet1=rows)}
    text = io.StringIO()
    quoting = draw.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    csv.writer(text, delimiter=draw.choice(",;\t"), quoting=quoting).writerows(rows)
    return {f"{name}.csv": text.getvalue().encode(draw.choice(["utf-8", "utf-8-sig", "cp1252", "utf-16"]))}


def random_layout(draw):
    """The files, and the true class and split of each photo."""
    classes, splits, holders = draw.choice(CLASSES), draw.choice(SPLITS), draw.choice(HOLDERS)
    tabled, is_split, is_held = draw.random() < 0.6, draw.random() < 0.4, draw.random() < 0.4
    levels = ["split"] * is_split + draw.sample(
        ["holder"] * is_held + ["label"] * (not tabled), is_held + (not tabled)
    )
    wrapper, stem = draw.choice(["", "data/", "export 2/set/"]), draw.choice(["{}", "IMG_{:04}", "part {}"])
    numbers = draw.sample(range(1, 49), 48)
    facts = [
        {
            "label": classes[at % len(classes)],
            "split": splits[at >= 36],
            "holder": holders[at // 6 % 2],
            "stem": stem.format(n),
        }
        for at, n in enumerate(numbers)
    ]
    for fact in facts:
        fact["path"] = wrapper + "".join(f"{fact[level]}/" for level in levels) + f"{fact['stem']}.jpg"
    contents = {fact["path"]: PHOTO for fact in facts}
    if draw.random() < 0.25:
        ending = draw.choice([".png", "_mask.png"])
        contents |= {path.replace(".jpg", ending): MASK for path in contents}
    draw.shuffle(facts)
    form = draw.choice(["{stem}", "{stem}.jpg", "{path}"])
    names = [
        draw.choice(["file", "Image", "image_id", "id", "Bild"]),
        *(form.format(**fact) for fact in facts),
    ]
    if tabled:
        columns = [
            names,
            [draw.choice(["label", "Defect", "dx", "class", "Befund"]), *(fact["label"] for fact in facts)],
        ]
        extras = [
            [draw.choice(["ID", "Nr", ""]), *map(str, range(1, 49))],
            [draw.choice(["site", "Farbe"]), *draw.choices(["red", "blue"], k=48)],
            ["checked", *draw.choices("01", k=48)],
        ]
        columns += draw.sample(extras, draw.randint(0, 3))
        if draw.random() < 0.2:
            columns += [[axis, *map(str, draw.choices(range(30), k=48))] for axis in "xy"]
        draw.shuffle(columns)
        rows = [list(row) for row in zip(*columns, strict=True)][draw.random() < 0.15 :]
        contents |= write_table(draw, rows, wrapper + draw.choice(["labels", "meta", "results"]))
    if draw.random() < 0.3:
        guesses = [["file", "label"], *([name, draw.choice(classes)] for name in names[1:])]
        contents |= write_table(
            draw, guesses, wrapper + draw.choice(["predictions", "sample_submission", "model_v2"])
        )
    held_out = "val" if splits[1] == "valid" else "test"
    truth = {
        f["path"]: (f["label"], ("train" if f["split"] == splits[0] else held_out) if is_split else None)
        for f in facts
    }
    return contents, truth


def outcomes(files, **answers):
    """What comes of every way to answer the questions."""
    plan, listing = make_plan(files, Reading(**answers), most_classes=100)
    for question in plan.open_questions[:1]:
        assert not question.name.startswith(SPLIT) and question.name not in answers
        for option in question.options:
            yield from outcomes(files, **answers, **{question.name: option.value})
    if not plan.problem:
        yield answers, {entry.file.path: (entry.label, entry.split) for entry in listing.entries}


def test_a_random_layout_gives_its_labels_or_a_question_that_leads_to_them():
    unasked = 0
    for seed in range(300):
        contents, truth = random_layout(random.Random(seed))
        answers = next((answers for answers, found in outcomes(in_memory(contents)) if found == truth), None)
        assert answers is not None, f"seed {seed}"
        unasked += not answers
    assert unasked > 150
