import numpy as np
from sqlalchemy import delete, update

from conceptloop.app.database import transaction
from conceptloop.app.projects.records import Image
from conceptloop.app.review.records import Mask
from tests.review.helpers import Reviewing
from tests.support.clients import run_jobs


def test_pages_of_images_hold_each_image_once(ana):
    assert len(ana.get("/images")["images"]) == 48
    assert [image["id"] for image in ana.images()] == list(range(1, 81))


def test_images_filter_by_class_concept_and_mistakes_together(ana):
    defective, good = ana.images(label=0)[0]["id"], ana.images(label=1)[0]["id"]
    with transaction() as db:
        db.execute(update(Image).values(predicted=Image.label))
        db.execute(update(Image).where(Image.id.in_([defective, good])).values(predicted=1 - Image.label))
    assert {image["id"] for image in ana.images(mistakes=True)} == {defective, good}
    assert [image["id"] for image in ana.images(mistakes=True, label=1)] == [good]
    assert [image["id"] for image in ana.images(mistakes=True, concept_id=1)] == [defective]
    assert ana.page("/images?label=&concept_id=&mistakes=true").count("taken for") == 2
    assert "No image matches" in ana.page("/images?label=1&concept_id=1&mistakes=true")


def test_images_filter_by_the_value_of_a_column(ana):
    with transaction() as db:
        db.execute(update(Image).where(Image.id < 4).values(columns={"site": "North"}))
    assert [image["id"] for image in ana.images(column="site", value="North")] == [1, 2, 3]
    assert "No image matches" in ana.page("/images?column=site&value=South")


def test_a_photo_shows_all_its_concepts_by_name(engineer):
    engineer.rate(1, 0, name="Red mark")
    image_id = engineer.concept(1)["examples"][0]["image_id"]
    regions = engineer.get(f"/images/{image_id}")["regions"]
    assert "Red mark" in [region["name"] for region in regions]
    covered = np.sum([engineer.picture(region["mask"]) == region["value"] for region in regions], axis=0)
    assert (covered == 1).all()


def test_a_photo_without_masks_gets_them_when_it_is_opened(ana):
    before = ana.get("/images/5")["regions"]
    with transaction() as db:
        db.execute(delete(Mask).where(Mask.image_id == 5))
    assert ana.get("/images/5")["regions"] is None and "data-at-once" in ana.page("/images/5")
    ana.post("/images/5/masks").raise_for_status()
    assert [job.quick for job in run_jobs()] == [True]
    assert ana.get("/images/5")["regions"] == before


def test_every_page_opens_before_there_are_concepts(imported):
    engineer = Reviewing()
    for path in "/review", "/agreement", "/images", "/images/1", "/point":
        assert "<h1" in engineer.page(path)
    assert engineer.get("/review") == {"extraction": None, "coming": None, "concepts": []}
