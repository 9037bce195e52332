"""Cards, the filter by column, the photos that are missing, and pools."""

from playwright.sync_api import expect

from conceptloop.app.projects.pictures import original
from tests.review.helpers import Reviewing
from tests.support.clients import new_user, run_jobs
from tests.support.live import Server, assert_accessible, open_page
from tests.support.projects import images_of

LYON = 'Lyon "<b>"'


def named(person, name):
    return next(concept for concept in person.concepts() if concept["name"] == name)


def new_pool(engineer, name, folder):
    address = f"/concepts/{named(engineer, name)['id']}/pools"
    pool = engineer.post(address, images={"path": str(folder)}).raise_for_status().json()
    assert not pool["ready"]
    run_jobs()
    return engineer.get(f"/pools/{pool['id']}")


def true_label(photo):
    return int(photo["path"].removesuffix(".png")[-1])


def label(person, pool, photo, **given):
    return person.post(f"/pools/{pool['id']}/photos/{photo['id']}/label", **given)


def test_a_column_is_in_the_list_with_its_table_and_an_idle_one_is_folded(sites):
    site, shift = named(sites, "site"), named(sites, "shift")
    assert (site["kind"], site["column"], site["probe"], site["folded"]) == ("condition", "site", None, False)
    assert shift["revealed"]["effect"]["value"] == 0
    page = sites.page("/review")
    assert "Each class by site" in page and "No photos" in page
    assert "Lyon &#34;&lt;b&gt;&#34;" in page and LYON not in page


def test_a_blind_reviewer_sees_the_photos_but_not_how_often_the_model_is_right(sites):
    assert "% right" in sites.page("/review")
    page = Reviewing(new_user("Ana", project_id=1)).page("/review")
    assert "Each class by site" in page and "% right" not in page


def test_the_images_can_be_filtered_by_a_value_exactly(sites):
    assert [image["label"] for image in sites.images(column="site", value=LYON)] == [1] * 70
    assert not sites.images(column="site", value="graz") and not sites.images(column="shift", value="Graz")


def test_the_images_can_be_filtered_by_a_group_that_was_found(benches):
    assert [image["label"] for image in benches.images(column="Taken alike", value="darker backdrop")] == [
        0
    ] * 70


def test_photos_are_asked_for_once_their_condition_is_flagged(benches):
    assert benches.get("/missing-photos") == []
    benches.rate(named(benches, "Taken alike")["id"], 0)
    (missing,) = benches.get("/missing-photos")
    assert missing["sentences"][1].startswith("No “good” photos on the darker backdrop; about ")
    assert "Find the missing photos" in benches.client.get(missing["address"]).text


def test_labelled_photos_of_a_pool_join_the_project_and_fill_its_cells(benches, unlabelled):
    benches.rate(named(benches, "Taken alike")["id"], 0)
    pool, ana = new_pool(benches, "Taken alike", unlabelled), Reviewing(new_user("Ana", project_id=1))
    assert (pool["read"], pool["left_out"]) == (160, 1)
    while any(gap["found"] < 1.5 * gap["wanted"] for gap in pool["gaps"]) and pool["offers"]:
        photo = pool["offers"][0]
        pool = label(ana, pool, photo, label=true_label(photo)).raise_for_status().json()
    assert ana.post(f"/pools/{pool['id']}/add").status_code == 403
    benches.post(f"/pools/{pool['id']}/add").raise_for_status()
    assert benches.post(f"/pools/{pool['id']}/add").status_code == 409
    run_jobs()
    added = images_of()[140:]
    assert len(added) == pool["waiting"]
    assert all(image.label == true_label({"path": image.path}) for image in added)
    assert benches.get("/missing-photos") == []
    assert label(ana, pool, photo, label=0).status_code == 409


def test_a_guessed_value_can_be_corrected_and_goes_with_the_photo(sites, unlabelled):
    pool = new_pool(sites, "site", unlabelled)
    first, second, third = pool["offers"]
    assert first["guessed"]
    label(sites, pool, first, label=0).raise_for_status()
    label(sites, pool, second, label=1, cell=1 - second["cell"]).raise_for_status()
    label(sites, pool, third, label=None).raise_for_status()
    sites.post(f"/pools/{pool['id']}/add").raise_for_status()
    run_jobs()
    names = pool["cell_names"]
    assert {image.path: image.columns["site"] for image in images_of()[140:]} == {
        first["path"]: names[first["cell"]],
        second["path"]: names[1 - second["cell"]],
    }


def test_a_stale_page_cannot_overrule_another_persons_label(benches, unlabelled):
    pool, ana = new_pool(benches, "Taken alike", unlabelled), Reviewing(new_user("Ana", project_id=1))
    photo = pool["offers"][0]
    assert label(ana, pool, photo, label=0).json()["last"]["id"] == photo["id"]
    assert label(benches, pool, photo, label=1).status_code == 409
    assert label(ana, pool, photo, label=1).json()["last"]["label"] == 1
    assert (
        label(ana, pool, photo, label=2).is_client_error
        and label(ana, pool, photo, label=0, cell=0).is_client_error
    )


def test_a_pool_is_refused_where_nothing_is_missing_or_nothing_is_new(benches, tmp_path):
    images = {"path": str(folder := tmp_path / "pool")}
    folder.mkdir()
    assert benches.post(f"/concepts/{named(benches, 'shift')['id']}/pools", images=images).status_code == 409
    (folder / "same.png").write_bytes(original(images_of()[0]))
    benches.post(f"/concepts/{named(benches, 'Taken alike')['id']}/pools", images=images).raise_for_status()
    (job,) = run_jobs(allow_failure=True)
    assert "no photo here that the project lacks" in job.error


def test_an_expert_goes_from_the_card_to_the_pool_and_labels_with_one_key_each(sites, unlabelled, browser):
    pool, ana = new_pool(sites, "site", unlabelled), new_user("Ana", project_id=1)
    with Server("serve", "--no-worker") as live, open_page(browser, live, ana) as page:
        page.goto(f"/projects/1/review#concept-{pool['concept_id']}")
        expect(page.get_by_text("Some photos are missing")).to_be_visible()
        assert_accessible(page)
        page.get_by_role("link", name="Label photos").click()
        for key, waiting in (("1", "1"), ("2", "2"), ("Backspace", "2"), ("u", "1")):
            page.locator("#pool img").evaluate("image => image.decode()")
            page.keyboard.press(key)
            expect(page.locator("[data-part=waiting]")).to_have_text(waiting)
        assert_accessible(page)
