"""What happens to answers when concepts are replaced, and when a page or a device is behind."""

import pytest

from conceptloop.app.database import transaction
from conceptloop.app.review.concepts import UNFOLDED
from conceptloop.app.review.records import Concept
from tests.review.helpers import Reviewing, current_decisions
from tests.review.stand_in import StandIn, finding
from tests.support.clients import run_jobs


@pytest.fixture
def engineer(imported, monkeypatch):
    """With the concepts 1, 2 and 3."""
    person = Reviewing()
    person.worker = StandIn(monkeypatch)
    person.extract()
    return person


def split(person, concept_id):
    return person.make(f"/concepts/{concept_id}/split")["concept_ids"]


def refusal(reply):
    assert reply.status_code == 409, reply.text
    return reply.json()


def test_parts_inherit_answers_and_the_settlement_until_they_are_given_anew(engineer, ana, ben):
    ana.rate(1, 0, name="Red mark", comment="paint")
    ben.rate(1, 1)
    engineer.post("/concepts/1/settlement", answer=0).raise_for_status()
    one, other = split(ben, 1)
    decided = current_decisions()
    assert [(decided[part].name, decided[part].flagged) for part in (one, other)] == [
        ("Red mark, part 1", True),
        ("Red mark, part 2", True),
    ]
    assert ana.concept(one)["mine"]["comment"] == "paint" and engineer.get("/agreement")["disputed"] == []

    ana.rate(other, "fine")
    assert current_decisions()[other].flagged and engineer.get("/agreement")["disputed"] == [other]
    engineer.post(f"/concepts/{other}/settlement", answer=None).raise_for_status()
    assert current_decisions()[one].flagged and current_decisions()[other].fine


def test_a_merge_of_flagged_concepts_is_flagged(ana, ben):
    ana.rate(1, 0)
    ben.rate(2, 0)
    [merged] = ana.make("/merges", concept_ids=[1, 2])["concept_ids"]
    assert [vote.answer for vote in current_decisions()[merged].votes] == [0, 0]


def test_a_merge_of_different_answers_asks_and_shows_a_blind_reviewer_nothing(engineer, ana, ben):
    ana.rate(1, 0)
    ana.rate(2, "fine")
    assert refusal(ben.post("/merges", concept_ids=[1, 2], keep=2)).keys() == {"detail"}
    asked = refusal(engineer.post("/merges", concept_ids=[1, 2]))
    assert [option["label"] for option in asked["options"]] == [
        "Should not matter, as for “Concept 1”",
        "Fine as it is, as for “Concept 2”",
    ]
    ben.rate(1, 0)
    asked = refusal(engineer.post("/merges", concept_ids=[1, 2], keep=2, seen=asked["seen"]))
    [merged] = engineer.make("/merges", concept_ids=[1, 2], keep=2, seen=asked["seen"])["concept_ids"]
    assert current_decisions()[merged].fine


def test_a_merge_gives_way_to_an_answer_that_comes_in_while_it_runs(ana, ben):
    ana.rate(2, "fine")
    assert ana.post("/merges", concept_ids=[1, 2]).json() == ana.post("/merges", concept_ids=[1, 2]).json()
    ben.rate(1, 0)
    [job] = run_jobs(allow_failure=True)
    assert "answered these concepts in the meantime" in job.error and current_decisions()[1].flagged


def test_an_answer_to_a_replaced_concept_is_carried_over_or_refused(engineer, ana, ben):
    one, other = split(ben, 1)
    assert "counts for Concepts 4 and 5" in ana.rate(1, 0)["note"]
    assert current_decisions()[one].flagged and current_decisions()[other].flagged
    ana.rate(other, 1)
    assert "split into Concepts 4 and 5" in refusal(ana.post("/concepts/1/ratings", answer=0.25))["detail"]

    ben.make("/merges", concept_ids=[2, 3])
    assert "merged into Concept 6" in refusal(ana.post("/concepts/2/ratings", answer=0))["detail"]
    assert "merged into Concept 6" in refusal(engineer.post("/concepts/2/settlement", answer=0))["detail"]
    assert "Retraining will" not in ana.page("/review/concepts/1")
    assert list(ana.get("/review/standing")["mine"]) == ["4", "5", "6"]


def test_after_extracting_again_an_old_page_can_still_flag_but_nothing_else(engineer, ana, ben):
    engineer.extract()
    assert "no longer under review" in ana.rate(1, 0)["note"]
    refusal(ben.post("/concepts/1/ratings", answer="fine"))  # it would outvote the flag where nobody looks
    refusal(engineer.post("/concepts/2/settlement", answer="fine"))
    assert current_decisions()[1].flagged
    ana.rate(1, "fine")
    assert 1 not in current_decisions()


def test_a_mark_lies_on_top_of_a_larger_flag_and_a_flag_on_top_of_its_approved_twin(engineer):
    engineer.rate(1, 0)
    engineer.extract()
    for concept_id, answer in {4: "fine", 5: "fine", 6: 0}.items():
        engineer.rate(concept_id, answer)
    unanswered = engineer.worker.point(2)
    with transaction() as db:
        for concept_id, area in {1: 0.05, 4: 0.045, 5: 0.01, 6: 0.6, unanswered: 0.001}.items():
            db.get(Concept, concept_id).finding = finding(area=area)
    assert list(current_decisions()) == [unanswered, 6, 4, 1, 5]


def test_somebody_who_works_alone_can_go_back_and_withdraw_a_lift(engineer):
    engineer.rate(1, 0)
    engineer.extract()
    engineer.client.post("/projects/1/concepts/1/lift")
    engineer.post("/extractions/1/reopen").raise_for_status()
    assert "Go back to the median" in engineer.page("/agreement")


def test_a_settlement_does_not_overrule_a_flag_that_its_page_has_not_shown(engineer, ana):
    seen = engineer.get("/agreement")["seen"]
    ana.rate(1, 0)
    assert (
        "Ana has answered" in refusal(engineer.post("/concepts/1/settlement", answer=1, seen=seen))["detail"]
    )
    engineer.post(
        "/concepts/1/settlement", answer=1, seen=engineer.get("/agreement")["seen"]
    ).raise_for_status()


def test_removing_an_answered_concept_asks_first_and_can_be_reversed(engineer, ana, ben):
    pointed = engineer.worker.point(1)
    undo = f"/concepts/{pointed}/undo"
    ana.rate(pointed, 0, comment="a sticker")
    asked = refusal(ben.post(undo))
    assert asked["detail"].startswith("What Ana said of Concept 4 will stop counting")
    engineer.rate(pointed, 0)
    asked = refusal(ben.post(undo, seen=asked["seen"]))
    ben.post(undo, seen=asked["seen"]).raise_for_status()
    assert pointed not in current_decisions() and "Bring back" in ana.page("/review/summary")

    ana.post(f"/concepts/{pointed}/restore").raise_for_status()
    assert current_decisions()[pointed].flagged and ana.concept(pointed)["mine"]["comment"] == "a sticker"
    assert "Bring back" not in ana.page("/review/summary")


def test_a_split_whose_half_was_merged_says_what_to_undo_first(ana):
    one, other = split(ana, 1)
    [merged] = ana.make("/merges", concept_ids=[other, 2])["concept_ids"]
    assert "merged into Concept 6" in refusal(ana.post(f"/concepts/{one}/undo"))["detail"]
    ana.post(f"/concepts/{merged}/undo").raise_for_status()
    assert ana.post(f"/concepts/{one}/undo").json() == {"concept_ids": [1]}


def test_a_comment_from_another_tab_leaves_the_answer_and_the_name(ana):
    ana.rate(1, 0, name="Red mark")
    ana.rate(1, None, comment="paint")
    mine = ana.concept(1)["mine"]
    assert (mine["answer"], mine["name"], mine["comment"]) == (0, "Red mark", "paint")


def test_of_two_devices_the_answer_given_last_counts_whichever_arrives_last(ana):
    ana.rate(1, 1, device="phone", age=300)
    ana.rate(1, 0, device="tablet", age=200)
    assert (
        "newer answer"
        in refusal(ana.post("/concepts/1/ratings", answer=1, device="phone", age=250))["detail"]
    )
    ana.rate(1, None, comment="from the train", device="phone", age=250)
    ana.rate(1, 0, device="tablet", age=1)  # the same again is newer too
    refusal(ana.post("/concepts/1/ratings", answer=1, device="phone", age=100))
    ana.rate(1, 0.25, device="tablet", age=5)  # one device sends in order, however slow the line
    mine = ana.concept(1)["mine"]
    assert (mine["answer"], mine["comment"]) == (0.25, "from the train")


def test_a_later_name_renames_nothing_for_the_others_and_a_page_uses_one_name(engineer, ana, ben):
    ana.rate(1, 0, name="Red mark")
    ben.rate(1, 0, name="Blob")
    ana.rate(1, None, name="Red pen")
    assert [person.concept(1)["name"] for person in (engineer, ana, ben)] == ["Red pen", "Red pen", "Blob"]

    engineer.rate(1, 0, name="Inspector’s mark")
    ben.rate(1, None, name="Splodge")
    summary = engineer.page("/review/summary")
    assert current_decisions()[1].name == "Inspector’s mark" and summary.count("Inspector’s mark") == 2
    assert "Red pen" not in summary and "Splodge" not in summary


def test_eight_concepts_stay_unfolded_and_a_blind_reviewer_is_not_told_why(engineer, ana):
    for _ in range(8):
        engineer.worker.point(1)
    with transaction() as db:
        for concept in db.query(Concept):
            concept.mask_set.origin, concept.finding = "extract", finding(0.9 if concept.id < 9 else 0.0)
    assert "3 with little or no effect" in engineer.page("/review") + engineer.page("/review/overview")
    assert "no effect" not in ana.page("/review") + ana.page("/review/overview")

    with transaction() as db:
        db.get(Concept, 9).finding = finding(0.5)
    assert sum(not concept["folded"] for concept in engineer.concepts()) == UNFOLDED
    assert "no effect" not in engineer.page("/review/overview")
    for concept_id in range(1, 9):
        engineer.rate(concept_id, float(concept_id > 1))
    assert "Concept 9" in engineer.page("/review/summary")  # folded away, but not passed over
