"""Three people with stale pages do everything that the review allows, in a seeded random order.

The test keeps its own books, by tile, from what each request was told. It knows nothing of inheritance.
"""

import random
from collections import Counter

import pytest

from conceptloop.app.database import transaction
from conceptloop.app.review import tally
from conceptloop.app.runs.records import Run
from tests.review.helpers import Reviewing, current_decisions, idle_student
from tests.review.stand_in import StandIn
from tests.support.clients import new_user, run_jobs

STEPS = 250


class Crowd:
    def __init__(self, seed, patch):
        self.random, self.worker = random.Random(seed), StandIn(patch)
        self.engineer = Reviewing(new_user("Eve", "engineer", project_id=1, project_role="engineer"))
        self.people = [self.engineer, *(Reviewing(new_user(name, project_id=1)) for name in ("Ana", "Ben"))]
        self.models = [1, idle_student().id]
        self.engineer.extract()
        self.pages = {person: self._load(person) for person in self.people}
        self.flags = set()  # who, and a tile: acknowledged and not withdrawn. A settlement is by None.
        self.opposed = set()  # tiles on which a flag may be outvoted
        self.questions, self.overruling, self.removed = [], {}, []
        self.happened = Counter()

    def _load(self, person):
        return [int(concept_id) for concept_id in person.get("/review/standing")["mine"]]

    def step(self):
        weights = {
            self.rate: 12, self.comment: 3, self.settle: 2, self.split: 3, self.merge: 4, self.undo: 4,
            self.restore: 2, self.confirm: 4, self.point: 0.5, self.extract: 0.3, self.open_round: 0.6,
            self.work: 5, self.reload: 7,
        }  # fmt: skip
        [act] = self.random.choices(list(weights), list(weights.values()))
        person = self.random.choice(self.people)
        act(person, self.random.choice(self.pages[person]))

    def _post(self, person, path, **body):
        reply = person.post(path, **body)
        assert reply.status_code in (200, 202, 409), reply.text
        self.happened[path.rpartition("/")[2], reply.is_success] += 1
        if reply.json().get("options"):
            self.questions.append((person, path, body, reply.json()))
        return reply.json() if reply.is_success else None

    def _said(self, who, concept_id, answer):
        tiles = self.worker.tiles[concept_id]
        if answer == 0:
            self.flags |= {(who, tile) for tile in tiles}
        else:
            self.flags -= {(who, tile) for tile in tiles}
            self.opposed |= tiles if answer not in ("unsure", None) else set()

    def _release(self, tiles):
        self.flags = {(who, tile) for who, tile in self.flags if tile not in tiles}

    def rate(self, person, concept_id):
        answer = self.random.choice([0, 0, 0, 0, 1, "fine", "unsure"])
        if saved := self._post(person, f"/concepts/{concept_id}/ratings", answer=answer):
            self.happened["carried"] += bool(saved["note"])
            self._said(person.user.id, concept_id, answer)

    def comment(self, person, concept_id):
        self._post(person, f"/concepts/{concept_id}/ratings", answer=None, comment=str(self.random.random()))

    def settle(self, _, concept_id):
        answer = self.random.choice([0, 0, "fine", None])
        if self._post(self.engineer, f"/concepts/{concept_id}/settlement", answer=answer):
            self._said(None, concept_id, answer)

    def split(self, person, concept_id):
        self._post(person, f"/concepts/{concept_id}/split")

    def merge(self, person, concept_id):
        if others := [other for other in self.pages[person] if other != concept_id]:
            self._post(person, "/merges", concept_ids=[concept_id, self.random.choice(others)])

    def undo(self, person, _):
        concept_id = max(self.pages[person])
        if self._post(person, f"/concepts/{concept_id}/undo"):
            self.removed.append(concept_id)

    def restore(self, person, _):
        if self.removed:
            self._post(person, f"/concepts/{self.random.choice(self.removed[-2:])}/restore")

    def confirm(self, *_):
        """Perhaps long after the question. It may cost only the flags that there were when it was asked."""
        if not self.questions:
            return
        person, path, body, asked = self.questions.pop()
        keep = self.random.choice(asked["options"])["keep"]
        before = set(current_decisions())
        reply = self._post(person, path, **body | {"seen": asked["seen"], "keep": keep})
        self.happened["confirmed"] += bool(reply)
        if reply and keep:
            self.overruling[reply["job_id"]] = [other for other in body["concept_ids"] if other != keep]
        elif reply:
            self.removed.append(int(path.split("/")[2]))
            for concept_id in before - set(current_decisions()):
                self._release(self.worker.tiles[concept_id])

    def point(self, person, _):
        self.pages[person].append(self.worker.point(person.get("/review")["extraction"]["id"]))

    def extract(self, *_):
        self._post(self.engineer, "/extractions")

    def open_round(self, *_):
        self._post(self.engineer, "/extractions", model_id=self.random.choice(self.models))

    def work(self, *_):
        for job in run_jobs(allow_failure=True):
            assert job.state == "done" or "unexpected" not in job.error, job.detail
            self.happened[job.kind, job.state] += 1
            if job.state == "done":
                for concept_id in self.overruling.get(job.id, []):
                    self._release(self.worker.tiles[concept_id])
                # Whoever spoke against a part of a merged concept has now spoken against all of it.
                for tiles in map(self.worker.tiles.get, (job.result or {}).get("concept_ids", [])):
                    self.opposed |= tiles if tiles & self.opposed else set()

    def reload(self, person, _):
        self.pages[person] = self._load(person)

    def check(self, decided):
        covering = {tile: decision for decision in decided for tile in self.worker.tiles[decision.concept_id]}
        for who, tile in self.flags:
            decision = covering.get(tile)
            if who is None or tile not in self.opposed:
                assert decision and decision.flagged, f"the flag of {who} on tile {tile} is lost"
            if who and decision:
                assert (who, 0) in [(vote.user_id, vote.answer) for vote in decision.votes]

    def walk(self):
        for _ in range(STEPS):
            self.step()
            self.check(current_decisions().values())


@pytest.mark.parametrize("seed", range(3))
def test_an_acknowledged_flag_is_in_the_next_run_unless_knowingly_withdrawn(imported, monkeypatch, seed):
    crowd = Crowd(seed, monkeypatch)
    crowd.walk()
    run = crowd.engineer.post("/runs").raise_for_status().json()
    with transaction() as db:
        crowd.check(db.get(Run, run["id"]).decisions)
    seen = crowd.happened
    assert (
        crowd.flags
        and seen["split", "done"]
        and seen["merge", "done"]
        and seen["ratings", False]
        and seen["confirmed"]
    ), seen


def test_the_walk_would_notice_answers_that_are_not_inherited(imported, monkeypatch):
    monkeypatch.setattr(tally, "pool", lambda _: tally.Tally([], None))
    with pytest.raises(AssertionError, match=r"is lost|in \["):
        Crowd(0, monkeypatch).walk()
