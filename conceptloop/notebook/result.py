"""What a repair or a check gave."""

from dataclasses import dataclass

from torch import nn

from conceptloop.check.checking import CheckPair
from conceptloop.check.status import Status
from conceptloop.check.verdict import Judgement, Verdict
from conceptloop.notebook import showing
from conceptloop.runtime.data import Dataset


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """It shows itself in a notebook, and prints as a short report."""

    model: nn.Module  # of a repair: a new module, of the same class and on the same device as yours
    judgement: Judgement  # every figure of the check
    ias_before: float | None  # lower is better; None for a check, which does not measure it
    ias_after: float | None
    classes: list[str]
    _pairs: list[CheckPair]
    _test: Dataset

    @property
    def verdict(self) -> Verdict:
        return self.judgement.verdict

    @property
    def reason(self) -> str:
        return self.judgement.reason

    @property
    def passes(self) -> bool:
        """Whether the model ignores every flag, is unharmed, and gets the challenge photos right."""
        return self.judgement.passes

    @property
    def concepts(self) -> dict[int, Status]:
        """By the id of each flagged concept: "gone", "remains", "unused" or "untested"."""
        return {flag.concept: flag.status for flag in self.judgement.flags}

    @property
    def worst_group(self) -> float | None:
        """The model's lowest accuracy on a class, untouched or under an edit."""
        return self.judgement.worst_group

    @property
    def delta_ias(self) -> float | None:
        return None if self.ias_before is None or self.ias_after is None else self.ias_before - self.ias_after

    def __repr__(self) -> str:
        return showing.result_text(self.judgement, self.classes, self.ias_before, self.ias_after)

    def _repr_html_(self) -> str:
        scores = self.ias_before, self.ias_after
        return showing.result_html(self.judgement, self.classes, *scores, self._pairs, self._test)
