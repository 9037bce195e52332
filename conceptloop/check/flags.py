"""What is known of each flag besides its trials: its kind, and the real photos that go against it."""

from functools import cache

import numpy as np

from conceptloop.check.evidence import Flag, Kind, Wanted
from conceptloop.ratings.against import Against, Backgrounds, against_condition, against_mark
from conceptloop.ratings.guidance import Guidance
from conceptloop.ratings.plan import Plan
from conceptloop.reliance.census import Census
from conceptloop.runtime.data import Dataset


def describe_flags(
    guidance: Guidance,
    plan: Plan,
    donors: Dataset,
    outer: list[int],
    test: Dataset,
    challenge: Dataset | None,
) -> list[Flag]:
    """`outer` are the concepts that are background, flagged or not. Challenge rows follow the test's."""
    held = [test, challenge] if challenge else [test]
    censuses = [Census.of(data) for data in held]

    @cache
    def against_background(concepts: tuple[int, ...]) -> list[Against]:
        found = Backgrounds(list(concepts), donors).against(test)
        return [found, Against(np.ones(len(challenge or ()), bool), [])]  # the user vouches for those

    def flag(concept: int, kind: Kind, edited: list[int], found: list[Against], *, needs_real: bool) -> Flag:
        return Flag(
            *(concept, kind, edited, guidance.effects.get(concept, 0.0), needs_real),
            against=np.flatnonzero(np.concatenate([part.pictures for part in found])).tolist(),
            counter=[
                Wanted(label, 0, cell=other) if isinstance(other, str) else Wanted(label, 0, like=other)
                for label, other in found[0].kinds
            ],
        )

    def describe(concept: int) -> Flag:
        if condition := plan.conditions.get(concept):
            found = [against_condition(condition, data) for data in held]
            kind: Kind = "probe" if condition.probe else "group"
            return flag(concept, kind, [concept], found, needs_real=condition.one_way)
        inner = guidance.halos.get(concept) if concept not in guidance.to_cut else concept
        for mark in plan.marks:
            if inner in mark:
                found = [against_mark(mark, plan.census, census) for census in censuses]
                return flag(concept, "mark", mark, found, needs_real=False)
        if inner is None or inner not in plan.surroundings:  # other flags cover all of it
            return Flag(concept, "surroundings", [], guidance.effects.get(concept, 0.0))
        edited = plan.surroundings if plan.look else [inner]
        found = against_background(tuple(outer if inner in outer and not plan.look else edited))
        return flag(concept, "surroundings", [] if inner in plan.covered else edited, found, needs_real=True)

    return [describe(concept) for concept in guidance.flagged]
