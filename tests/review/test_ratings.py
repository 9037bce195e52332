import pytest
from sqlalchemy import select

from conceptloop.app.database import transaction
from conceptloop.app.review.records import Rating
from tests.review.helpers import current_decisions

MARKUP = "<img src=x onerror=alert(1)>'\"</textarea>"


def stored():
    with transaction() as db:
        return [
            (rating.concept_id, rating.answer) for rating in db.scalars(select(Rating).order_by(Rating.id))
        ]


def test_ratings_are_kept_and_the_newest_counts(engineer):
    engineer.rate(1, 1)
    engineer.rate(1, 0.25, name=" Red mark ", comment="paint")
    assert stored() == [(1, 1.0), (1, 0.25)]
    decision = current_decisions()[1]
    assert (decision.name, decision.importance, decision.flagged) == ("Red mark", 0.25, True)
    assert [(vote.answer, vote.comment) for vote in decision.votes] == [(0.25, "paint")]


def test_a_rating_sent_twice_is_stored_once(engineer):
    assert engineer.rate(1, 0) == engineer.rate(1, 0)
    assert stored() == [(1, 0.0)]


def test_a_rating_that_is_no_answer_is_refused(engineer):
    for body in {"answer": 1.5}, {"answer": True}, {"answer": "yes"}, {}, {"answer": 0, "name": "x" * 81}:
        assert engineer.post("/concepts/1/ratings", **body).status_code == 422
    assert not stored()


def test_retraining_uses_the_median_unless_settled(engineer, ana, ben):
    for person, answer in (ana, 0), (ben, 1), (engineer, 0.25):
        person.rate(1, answer)
    assert current_decisions()[1].importance == 0.25

    engineer.client.post(
        "/projects/1/concepts/1/settlement", data={"answer": "fine", "comment": "a real defect"}
    )
    ben.rate(1, 0)
    settled = current_decisions()[1]
    assert settled.fine and settled.settlement.comment == "a real defect" and len(settled.votes) == 3

    engineer.client.post("/projects/1/concepts/1/settlement", data={"answer": "median"})
    assert (current_decisions()[1].importance, current_decisions()[1].settlement) == (0, None)


def test_the_engineer_sees_progress_agreement_and_disputes(engineer, ana, ben):
    for concept_id, answers in {1: (0, 0), 2: (1, 1), 3: (0, 1)}.items():
        ana.rate(concept_id, answers[0], comment="only paint")
        ben.rate(concept_id, answers[1])
    agreed = engineer.get("/agreement")
    assert [(person["name"], person["answered"]) for person in agreed["reviewers"]] == [
        ("Ana", 3),
        ("Ben", 3),
    ]
    assert agreed["alpha"]["flagging"] == pytest.approx(1 - (2 / 6) / (18 / 30))
    assert agreed["disputed"] == [3]
    assert "only paint" in engineer.page("/agreement")

    engineer.post("/concepts/3/settlement", answer=0).raise_for_status()
    assert engineer.get("/agreement")["disputed"] == []


def test_working_alone_shows_nothing_of_several_reviewers(engineer):
    engineer.rate(1, 0)
    shown = engineer.page("/review") + engineer.page("/review/summary")
    assert "Retrain" in shown
    assert not any(word in shown.lower() for word in ("agreement", "median", "settle", "others said"))


def test_retrain_is_offered_only_when_it_would_change_something(engineer):
    engineer.rate(1, 1)
    assert 'action="/projects/1/runs"' not in engineer.page("/review/summary")
    assert "change nothing" in engineer.page("/review/concepts/1")
    engineer.rate(1, 0)
    assert 'action="/projects/1/runs"' in engineer.page("/review/summary")


def test_markup_in_a_name_or_comment_stays_text(engineer, ana):
    ana.rate(1, 0, name=MARKUP, comment=MARKUP)
    engineer.rate(1, 1, name=MARKUP, comment=MARKUP)
    photo = engineer.concept(1)["examples"][0]["image_id"]
    for path in (
        "/review",
        "/review/summary",
        "/review/concepts/1",
        "/agreement",
        "/images",
        f"/images/{photo}",
    ):
        page = engineer.page(path)
        assert "&lt;img src=x" in page and "<img src=x" not in page, path


def test_the_expert_meets_no_machine_learning_words(ana):
    ana.rate(1, 0)
    for path in "/review", "/review/summary", "/images", "/point":
        page = ana.page(path).lower()
        assert not any(word in page for word in ("gradient", "layer", "cluster", "lambda")), path


def test_the_rate_command_keeps_the_name_given_in_the_browser(engineer, cli):
    engineer.rate(1, 1, name="Red mark")
    assert cli("rate", "parts", "1=0", "2=fine", "3=0.6").status == 0
    decided = current_decisions()
    assert [decided[concept_id].answer for concept_id in (1, 2, 3)] == [0.0, "fine", 0.6]
    assert decided[1].name == "Red mark"


def test_the_rate_command_saves_all_or_nothing(engineer, cli):
    for wrong in "99=0", "2=1.5", "2=nan", "2", "x=0", "2=maybe":
        result = cli("rate", "parts", "1=0", wrong)
        assert result.status == 1 and (wrong in result.err or "no concept 99" in result.err)
    assert not stored()
