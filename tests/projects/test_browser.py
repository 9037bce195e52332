"""The pages that take files, in Chromium, against a real server and worker."""

from playwright.sync_api import expect

from benchmarks.services import until
from conceptloop.synthetic import write_parts
from tests.support.files import masks, read_folder, write_folder
from tests.support.live import assert_accessible
from tests.support.projects import images_of, stored_keys


def drop(page, zone, *paths):
    """As from a file manager, so that folders arrive as folders."""
    page.locator(zone).scroll_into_view_if_needed()
    box = page.locator(zone).bounding_box()
    data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    session = page.context.new_cdp_session(page)
    for step in ("dragEnter", "dragOver", "drop"):
        session.send(
            "Input.dispatchDragEvent", {"type": step, "x": box["x"] + 20, "y": box["y"] + 20, "data": data}
        )


def test_a_dropped_folder_becomes_a_project_that_is_fixed_tried_extended_and_deleted(
    page, user_files, tmp_path
):
    write_parts(tmp_path / "Teile", 220, size=48, marked=(1.0, 0.0))  # a browser lists 100 entries at a time
    write_folder(tmp_path / "Teile", {"good/cut.jpg": b"\xff\xd8\xff", ".ipynb_checkpoints/1.jpg": b""})
    (tmp_path / "Teile/defective").rename(tmp_path / "Teile/pitted")  # now they sort against the outputs
    page.goto("/")
    assert_accessible(page)
    page.get_by_role("link", name="New project").click()
    drop(page, "[data-field=images]", tmp_path / "Teile")
    drop(page, "[data-field=weights]", user_files.weights)
    expect(page.locator("[data-field=images] output")).to_contain_text("221 files")
    expect(page.get_by_label("Project name")).to_have_value("Teile")
    page.get_by_label("Architecture").fill(user_files.arch)
    page.get_by_text("Class order and preprocessing").click()
    page.get_by_label("Input size").fill("small")
    uploads = []
    page.on("request", lambda request: request.url.endswith("/api/uploads") and uploads.append(request))
    page.get_by_role("button", name="Create project").click()
    expect(page.get_by_role("alert")).to_contain_text("The size “small” cannot be used")
    assert_accessible(page)
    page.get_by_label("Input size").fill("32")
    page.get_by_role("button", name="Create project").click()

    expect(page.get_by_text("its classes in another order")).to_be_visible()
    expect(page.get_by_role("cell", name="Teile/good/cut.jpg")).to_be_visible()
    assert len(uploads) == 2  # the images and the weights, once each
    assert_accessible(page)
    page.get_by_role("button", name="Use these settings").click()
    expect(page.get_by_role("link", name="Review the concepts")).to_be_visible()
    assert len(images_of()) == 220

    page.get_by_role("link", name="Try an image").click()
    drop(page, "file-drop", min(user_files.images.glob("defective/*")))
    expect(page.get_by_text("Says pitted")).to_be_visible()
    assert_accessible(page)

    page.goto("/projects/1/photos")
    write_parts(tmp_path / "more", 6, size=48, seed=3)
    (tmp_path / "more/defective").rename(tmp_path / "more/pitted")
    page.get_by_label("Choose a folder").set_input_files(tmp_path / "more")
    assert_accessible(page)
    page.get_by_role("button", name="Add the photos").click()
    expect(page.get_by_text("6 added, none skipped")).to_be_visible()
    assert {image.path for image in images_of()[220:]} == {
        f"more/{path}" for path in read_folder(tmp_path / "more")
    }

    page.get_by_role("link", name="Export").click()
    page.get_by_role("button", name="Pack the masks").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the masks").click()
    assert download.value.suggested_filename == "Teile-masks.zip"
    assert_accessible(page)

    page.goto("/projects/1/settings")
    assert_accessible(page)
    page.get_by_role("link", name="Delete this project").click()
    assert stored_keys()
    page.get_by_role("button", name="Delete for good").click()
    expect(page.get_by_role("link", name="New project")).to_be_visible()
    until(lambda: not stored_keys(), "the project's files to go")


def test_picks_add_up_and_a_doubt_is_asked_before_the_import(page, user_files, tmp_path):
    rows = ["Bild;Befund"]
    for at, (path, data) in enumerate(read_folder(user_files.images).items()):
        day = ("Montag", "Dienstag")[at % 2]
        write_folder(tmp_path, {f"{day}/{at}.png": data} | masks(f"{day}/{at}_mask.png"))
        rows.append(f"{at}.png;{path.partition('/')[0]}")
    write_folder(tmp_path, {"qs.csv": "\n".join(rows)})
    page.goto("/projects/new")
    for day in ("Montag", "Dienstag", "Montag"):
        page.get_by_label("Choose a folder").set_input_files(tmp_path / day)
    drop(page, "[data-field=images]", tmp_path / "qs.csv")
    expect(page.locator("[data-field=images] output")).to_contain_text("161 files")
    drop(page, "[data-field=weights]", user_files.weights)
    page.get_by_label("Architecture").fill(user_files.arch)
    page.get_by_text("Class order and preprocessing").click()
    page.get_by_label("Input size").fill("32")
    page.get_by_role("button", name="Create project").click()

    page.get_by_label("qs.csv, which lists 80 photos").check()
    assert_accessible(page)
    page.get_by_role("button", name="Show the plan").click()
    expect(page.get_by_text("Left out: 80 masks")).to_be_visible()
    expect(page.get_by_role("row", name="defective").get_by_role("img")).to_have_count(4)
    page.get_by_text("Change how the files are read").click()
    page.get_by_label("Leave out these files").fill("0.png")
    assert_accessible(page)
    page.get_by_role("button", name="Show the new plan").click()
    page.get_by_role("button", name="Import 79 photos").click()
    expect(page.get_by_text("79 kept")).to_be_visible()

    page.get_by_role("link", name="Settings").click()
    page.get_by_label("Name", exact=True).fill("Teile")
    page.get_by_label("Input size").fill("24")
    page.get_by_role("button", name="Apply").click()
    expect(page.get_by_role("heading", name="Teile")).to_be_visible()
