import io
import json
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from conceptloop.app.errors import Refusal
from conceptloop.app.pointing import brought
from conceptloop.app.pointing.coco import _uncompress, match_names
from conceptloop.concepts.outlines import AROUND, THING
from conceptloop.images.framing import Framing
from conceptloop.images.sources import File
from tests.pointing.truth import held_out, overlap, ring, training
from tests.support.clients import run_jobs
from tests.support.projects import images_of

SHAPE = np.zeros((32, 32), bool)
SHAPE[4:12, 8:28] = True


def encoded(image, kind="PNG"):
    file = io.BytesIO()
    image.save(file, kind)
    return file.getvalue()


def save(folder, masks, side=96):
    for path, mask in masks.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(mask.astype(np.uint8)).resize((side, side), Image.NEAREST).save(
            folder / f"{path}.png"
        )
    return folder


def numbered(person, number):
    return next(concept for concept in person.concepts() if concept["number"] == number)


def outline(name, content, framing=None, category=None):
    files, images = [File(name, len(content), lambda: content)], {"a/b.jpg": SimpleNamespace()}
    return brought.pair(files, images, framing or Framing(size=(32, 32)), category)["a/b.jpg"]()


def coco(*annotations, name="b.jpg"):
    photo = {"id": 0, "file_name": name, "width": 32, "height": 32}
    categories = [{"id": 1, "name": "part"}, {"id": 2, "name": "hand"}]
    listed = [{"image_id": 0, "category_id": 1} | annotation for annotation in annotations]
    return json.dumps({"images": [photo], "categories": categories, "annotations": listed}).encode()


def test_brought_masks_are_used_as_they_are_and_the_rest_are_learned(engineer, cli, tmp_path):
    odd, unseen = held_out()[:2]
    masks = {image.path: ring(engineer, image.id) for image in training()[::10]} | {odd.path: SHAPE}
    made = cli(
        "point", "parts", "--masks", save(tmp_path, masks), "--outside", "--name", "Bench", "--json"
    ).json()
    assert (made["masks"], made["learned"]) == (len(masks), 80 - len(masks))
    run_jobs()
    bench = numbered(engineer, made["id"])
    assert (bench["name"], bench["origin"]) == ("Bench", "outside")
    for image in images_of():
        if image.path in masks:
            assert np.array_equal(engineer.region(bench, image.id), ~masks[image.path])
    assert overlap(~engineer.region(bench, unseen.id), ring(engineer, unseen.id)) > 0.85


def test_in_an_export_the_mark_lies_on_top_of_a_brought_region(engineer, cli, tmp_path):
    image, mark = training(0)[0], engineer.concepts()[0]
    masks = {each.path: ring(engineer, each.id) for each in training(0)[:3]}
    made = cli("point", "parts", "--masks", save(tmp_path / "in", masks), "--json").json()
    cli("export", "parts", "--masks", tmp_path / "out")
    exported = np.asarray(Image.open(tmp_path / "out" / f"{image.path}.png"))
    assert np.array_equal(exported == mark["number"], engineer.region(mark, image.id))
    assert (exported[masks[image.path]] == made["id"]).mean() > 0.7


def test_a_small_thing_in_an_uploaded_zip_is_found_elsewhere(engineer):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for image in training(0)[:4]:
            archive.writestr(f"masks/{image.path}.png", encoded(Image.fromarray(engineer.mark(image.id))))
    upload = engineer.client.post("/api/uploads", files={"images": ("masks.zip", file.getvalue())}).json()
    job = engineer.post("/brought", files={"upload": upload["id"]}).raise_for_status().json()["job_id"]
    run_jobs()
    found = engineer.images(concept_id=engineer.get(f"/brought/{job}")["concept_id"])
    assert len(found) >= 38 and {image["label"] for image in found} == {0}
    assert "The concept is ready" in engineer.page(f"/brought?job={job}")


@pytest.mark.parametrize("fault", ["stray", "damaged", "held out"])
def test_bad_masks_are_named_and_nothing_is_imported(engineer, cli, tmp_path, fault):
    first, second = (held_out() if fault == "held out" else training())[:2]
    save(tmp_path, {first.path: SHAPE} | ({"good/nobody.jpg": SHAPE} if fault == "stray" else {}))
    if fault == "damaged":
        (tmp_path / f"{second.path}.png").parent.mkdir(exist_ok=True)
        (tmp_path / f"{second.path}.png").write_bytes(b"\x89PNG")
    before, ran = len(engineer.concepts()), cli("point", "parts", "--masks", tmp_path)
    assert (
        ran.status
        and {"stray": "nobody.jpg", "damaged": second.path, "held out": "held-out"}[fault] in ran.err
    )
    assert len(engineer.concepts()) == before


def test_coco_boxes_snap_to_the_part(engineer, cli, tmp_path):
    images = training()[::12]
    listed = [{"id": i.id, "file_name": i.path.split("/")[-1], "width": 64, "height": 64} for i in images]
    boxes = [{"image_id": image.id, "segmentation": [], "bbox": [3, 3, 58, 58]} for image in images]
    (tmp_path / "result.json").write_text(json.dumps({"images": listed, "annotations": boxes}))
    made = cli("point", "parts", "--masks", tmp_path / "result.json", "--json").json()
    assert made["boxes"] == len(images)
    snapped = engineer.region(numbered(engineer, made["id"]), images[0].id)
    assert overlap(snapped, ring(engineer, images[0].id)) > 0.8


def test_a_mask_is_the_same_however_it_was_saved():
    grey = Image.fromarray(SHAPE).convert("L").resize((128, 96), Image.NEAREST)
    ones, clear = np.asarray(grey) // 255, Image.new("RGBA", grey.size)
    clear.putalpha(grey)
    red = Image.merge("RGB", [grey, *[Image.new("L", grey.size)] * 2])
    palette = Image.fromarray(ones)
    palette.putpalette([255, 255, 255, 0, 0, 0])
    saved = (
        grey,
        grey.convert("1"),
        Image.fromarray(ones.astype(np.uint16)),
        clear,
        red.convert("RGBA"),
        palette,
    )
    for name, content in [("a/b.jpg.png", encoded(each)) for each in saved] + [
        ("b_mask.jpg", encoded(grey, "JPEG"))
    ]:
        assert np.array_equal(outline(name, content) == THING, SHAPE)


def test_a_mask_is_cropped_as_its_photo_unless_it_was_exported(monkeypatch):
    monkeypatch.setattr(brought, "original", lambda _: encoded(Image.new("RGB", (128, 64))))
    framing, whole = Framing(size=(32, 32), resize=32), Image.fromarray(np.pad(SHAPE, ((0, 0), (16, 16))))
    for mask in (whole, whole.resize((128, 128)), Image.fromarray(SHAPE)):
        assert np.array_equal(outline("a/b.jpg.png", encoded(mask), framing) == THING, SHAPE)


def test_polygons_runs_and_boxes_give_the_same_shape():
    runs = [8 * 32 + 4, *[8, 24] * 19, 8, 20 + 4 * 32]
    for shape in ([[8, 4, 27, 4, 27, 11, 8, 11]], {"counts": runs, "size": [32, 32]}):
        assert np.array_equal(outline("c.json", coco({"segmentation": shape})) == THING, SHAPE)
    boxes = coco({"bbox": [8, 4, 20, 8]}, {"bbox": [0, 20, 5, 5], "category_id": 2})
    for content in (boxes, b"\xef\xbb\xbf" + boxes, boxes.decode().encode("utf-16")):
        assert np.array_equal(outline("c.json", content, category="part") == AROUND, SHAPE)


@given(st.lists(st.integers(0, 10**7), max_size=12))
def test_compressed_runs_are_read_back(counts):
    text = ""
    for place, count in enumerate(counts):
        number, more = count - (counts[place - 2] if place > 2 else 0), True
        while more:
            bits, number = number & 31, number >> 5
            more = number != (-1 if bits & 16 else 0)
            text += chr(48 + bits + 32 * more)
    assert _uncompress(text) == counts


@pytest.mark.parametrize(
    ("content", "category", "words"),
    [
        (b"{", None, "not JSON"),
        (b"[]", None, "not COCO"),
        (coco(), None, "no annotations"),
        (coco({}), None, "neither a mask nor a box"),
        (coco({"image_id": 5}), None, "does not list"),
        (coco({"segmentation": {"counts": [5], "size": [32, 32]}}), None, "damaged"),
        (coco({"segmentation": {"counts": [10**12], "size": [10**6, 10**6]}}), None, "the limit"),
        (coco({"bbox": [1, 1, 5, 5]}), "foot", "hand, part"),
        (coco({"bbox": [1, 1, 5, 5]}, name="z.jpg"), None, "z.jpg"),
    ],
)
def test_a_bad_coco_file_is_refused_with_its_cause(content, category, words):
    with pytest.raises(Refusal, match=words):
        outline("c.json", content, category=category)


def test_names_as_the_labelling_tools_write_them_find_their_photo():
    paths = ["train/cat/my cat.jpg", "train/cat/1.jpg", "train/dog/1.jpg"]
    names = {
        "images/0a1b2c3d-my_cat.jpg": paths[:1],
        "/data/local-files/?d=pets/cat/my%20cat.jpg": paths[:1],
        "dog\\1.jpg": paths[2:],
        "1.jpg": paths[1:],
        "2.jpg": [],
    }
    assert match_names(names, paths) == names
