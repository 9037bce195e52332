"""A case with its concepts extracted, ready for a simulated expert's flags."""

import copy
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from benchmarks.cases import Taught
from conceptloop.check.splits import Splits
from conceptloop.concepts.extraction import Extracted, extract
from conceptloop.concepts.general import GeneralNetwork
from conceptloop.loop import Assessment, retrain
from conceptloop.ratings.guidance import Guidance
from conceptloop.repair.options import Options
from conceptloop.runtime.classifier import Classifier


class Reviewed:
    """Each part is computed when it is first needed."""

    def __init__(self, case: Taught, general: GeneralNetwork | None = None) -> None:
        self.case, self.general = case, general

    @cached_property
    def found(self) -> Extracted:
        """From the training pictures, as in the product."""
        case = self.case
        train, val = case.data.take(case.train), case.data.take(case.val)
        return extract(case.teacher, train, val=val, general=self.general, seed=case.seed)

    @cached_property
    def masks(self) -> np.ndarray:
        """Of all pictures."""
        return np.concatenate(list(self.found.segmenter.masks(self.case.teacher, self.case.data)))

    @property
    def regions(self) -> list[int]:
        return [concept for concept, finding in self.found.findings.items() if not finding.condition]

    @cached_property
    def splits(self) -> Splits:
        return splits_of(self.case, self.masks)

    def guidance(self, flagged: Iterable[int]) -> Guidance:
        findings = self.found.findings.items()
        return Guidance(
            dict.fromkeys(flagged, 0.0),
            halos={concept: finding.surrounds for concept, finding in findings if finding.surrounds},
            effects={concept: finding.effect.value for concept, finding in findings},
            areas={concept: finding.area for concept, finding in findings},
            conditions={concept: finding.condition for concept, finding in findings if finding.condition},
        )


def splits_of(case: Taught, masks: np.ndarray) -> Splits:
    data = case.data.with_masks(masks)
    return Splits(*(data.take(rows).held() for rows in (case.train, case.val, case.test)))


def repaired(
    case: Taught, splits: Splits, guidance: Guidance, options: Options
) -> tuple[Classifier, Assessment]:
    student = case.new_model(pretrained=True) if options.setting == "new" else copy.deepcopy(case.teacher)
    return student, retrain(case.teacher, student, splits, guidance, options, scored=splits.test)[1]
