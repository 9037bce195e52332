import re
from html.parser import HTMLParser

from conceptloop.app.database import transaction
from conceptloop.app.runs.records import Run
from tests.support.clients import client_of, new_user
from tests.support.runs import API, rate, retrain

MARKUP = '<img src="x" onerror="alert(1)">'


class Document(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_the_report_needs_no_other_file(after_run):
    html = after_run.get(f"{API}/runs/1/report").text
    tags = Document(html).tags
    addresses = [own[name] for _, own in tags for name in ("src", "href") if name in own]
    addresses += re.findall(r'url\("?([^)]*)', html)
    assert len(addresses) > 20
    assert all(address.startswith("data:") for address in addresses)
    assert "script" not in dict(tags)


def test_the_report_names_hashes_ratings_settings_limits_and_signer(after_run):
    assert "Not signed off" in after_run.get(f"{API}/runs/1/report").text
    after_run.put(f"{API}/runs/1/sign-off", json={"note": "For line 2"})
    text = Document(after_run.get("/projects/1/runs/1/report").text).text
    with transaction() as db:
        run = db.get(Run, 1)
        facts = [
            run.teacher.sha256,
            run.student.sha256,
            run.outcome.data_sha256,
            f"{run.outcome.ias_after:.3f}",
        ]
        facts.append(f"torch {run.outcome.versions['torch']}")
    facts += [
        "red mark",
        "Should not matter",
        "8 epochs",
        "Limits of this check",
        "Signed off by admin",
        "For line 2",
    ]
    assert [fact for fact in facts if fact not in text] == []


def test_markup_in_names_comments_and_notes_stays_text(flagged):
    rate(client_of(new_user(MARKUP, project_id=1)), 0, 0.0, name=MARKUP, comment=MARKUP)
    flagged.patch(API, json={"name": MARKUP}).raise_for_status()
    retrain(flagged, epochs=1)
    flagged.post("/projects/1/runs/1/sign-off", data={"note": MARKUP})
    for ending in ("", "/1", "/1/report"):
        page = Document(flagged.get(f"/projects/1/runs{ending}").text)
        assert MARKUP in page.text
        assert not [own for _, own in page.tags if "onerror" in own]
