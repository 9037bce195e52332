from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from conceptloop.app.review.records import Extraction
from conceptloop.app.runs.ranking import best_of
from conceptloop.app.runs.records import FlagState, Run
from tests.support.clients import run_jobs
from tests.support.runs import API, retrain


def run(number, merit, *, extraction=1, turn=0, flagged=(1,), **more):
    outcome = None if merit is None else SimpleNamespace(merit=merit)
    shared = {"teacher_id": extraction, "last_image_id": 9, "flags": [FlagState(c, c, "") for c in flagged]}
    shared["extraction"] = Extraction(id=extraction, turn=turn)
    return Run(id=number, extraction_id=extraction, outcome=outcome, **shared | more)


@given(
    st.lists(st.tuples(st.floats(0, 2), st.floats(0, 1), st.sampled_from(["fixed", "not_fixed"])), min_size=1)
)
def test_the_best_run_is_chosen_on_validation_whatever_the_check_says(figures):
    runs = [
        run(n, merit, worst_group=worst, verdict=verdict) for n, (merit, worst, verdict) in enumerate(figures)
    ]
    assert best_of(runs).outcome.merit == max(merit for merit, _, _ in figures)


def test_a_harmed_run_is_never_best_and_no_run_on_older_flags_stands_in():
    assert best_of([run(1, 0.5), run(2, 2.0, verdict="harmed")]).id == 1
    assert best_of([run(1, 0.5), run(2, 2.0, flagged=(2,), verdict="harmed")]) is None


def test_the_newest_round_with_a_finished_run_wins():
    assert best_of([run(1, 2.0), run(2, 0.5, extraction=2), run(3, None, extraction=3)]).id == 2
    assert best_of([run(1, 0.5, turn=1), run(2, 2.0, extraction=2)]).id == 1  # somebody went back
    assert best_of([run(1, None)]) is None


def test_a_run_on_older_flags_or_images_had_another_test_and_is_no_rival():
    assert best_of([run(1, 2.0), run(2, 1.0, flagged=(1, 2))]).id == 2
    assert best_of([run(1, 2.0), run(2, 1.0, last_image_id=20)]).id == 2
    assert best_of([run(1, 2.0), run(2, 1.0, flagged=(1, 2)), run(3, 2.0, origin=1)]).id == 2


def test_try_harder_starts_three_different_jobs_once_and_ranks_them(flagged):
    retrain(flagged, epochs=1)
    tries, again = (flagged.post(f"{API}/runs/1/harder").json() for _ in range(2))
    assert [each["id"] for each in tries] == [each["id"] for each in again] == [2, 3, 4]
    assert len({(each["options"]["epochs"], each["options"]["learning_rate"]) for each in tries}) == 3
    assert flagged.get("/projects/1/runs").text.count("<job-progress") == 3
    assert len(run_jobs()) == 3
    runs = sorted(flagged.get(f"{API}/runs").json(), key=lambda each: each["rank"])
    assert [(each["rank"], each["best"]) for each in runs] == [(1, True), (2, False), (3, False), (4, False)]


def test_try_harder_after_core_alone_goes_to_the_default_repair(flagged):
    retrain(flagged, epochs=1, method="core")
    tries = flagged.post(f"{API}/runs/1/harder").json()
    assert {(each["options"]["method"], each["options"]["strength"]) for each in tries} == {("auto", None)}


def test_core_alone_is_validated_on_edited_images_too(flagged):
    """On untouched ones, a model that still uses the mark would score best of all."""
    assert retrain(flagged, epochs=1, learning_rate=1e-9, method="core")["validation"] < 0.5
