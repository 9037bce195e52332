"""The concepts that were found, and all that can be done with them."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal, get_args

import numpy as np
from torch import nn

from conceptloop import loop
from conceptloop.check.checking import check
from conceptloop.check.splits import Splits
from conceptloop.check.verdict import judge
from conceptloop.concepts.findings import Finding
from conceptloop.errors import Refusal
from conceptloop.notebook import showing
from conceptloop.notebook.bar import progress_bar
from conceptloop.notebook.feeding import Feed
from conceptloop.notebook.masking import Masker
from conceptloop.notebook.photos import Photos
from conceptloop.notebook.result import Result
from conceptloop.notebook.wrapping import unwrap, wrap
from conceptloop.progress import Progress, stage
from conceptloop.ratings.guidance import Guidance
from conceptloop.reliance.importance import CONCEPT_IDS
from conceptloop.repair.options import Method, Options
from conceptloop.runtime.backoff import within_memory
from conceptloop.runtime.classifier import Classifier
from conceptloop.thresholds import BUDGET

Ratings = Mapping[int, float | Literal["fine", "unsure"]]


@dataclass(frozen=True)
class Concept:
    id: int
    effect: float  # the share of decisions that editing it changes
    importance: float  # the paper's score, from 0 to 1; 0 for a condition
    kind: Literal["region", "condition"]
    probe: str | None
    surrounds: int | None  # the concept that it is a halo of
    share: list[float]  # per class, the share of photos that show it

    @classmethod
    def of(cls, concept: int, finding: Finding) -> "Concept":
        kind: Literal["region", "condition"] = "condition" if finding.condition else "region"
        probe = finding.condition.probe if finding.condition else None
        return cls(
            concept, finding.effect.value, finding.importance, kind, probe, finding.surrounds, finding.share
        )


class Review:
    """Made by `conceptloop.extract`. It shows itself in a notebook, and prints as a table."""

    def __init__(
        self,
        model: nn.Module,
        teacher: Classifier,
        photos: Photos,
        classes: list[str],
        findings: Mapping[int, Finding],
        masker: Masker,
        *,
        progress: bool,
    ) -> None:
        self.classes = classes
        self._model, self._teacher, self._photos, self._progress = model, teacher, photos, progress
        self._findings, self._masker = dict(findings), masker

    @property
    def concepts(self) -> list[Concept]:
        """The largest effect first."""
        ordered = sorted(self._findings.items(), key=lambda item: item[1].rank)
        return [Concept.of(*item) for item in ordered]

    def point(self, masks: Mapping[int, Any], *, outside: bool = False) -> Concept:
        """Adds a concept from your own masks of a thing, and finds it in the other photos.

        Args:
            masks: By the photo's row in `train`, an array, tensor or Pillow image that is not zero on the
                thing. It may have any size, but must be framed as the model sees the photo. Eight will do.
            outside: Makes the concept everything but the thing. Flagging it says "only this matters".

        Raises:
            Refusal: For input that cannot be used. The message says what to do.
        """
        _require(isinstance(masks, Mapping), "Give the masks by the rows of their photos, as in {0: mask}.")
        concept = min(set(range(1, CONCEPT_IDS)) - self._findings.keys(), default=0)
        _require(bool(concept), "This review has no room for another concept.")
        with progress_bar(self._progress) as step:
            searching = step("Finding it in the other photos")
            found = within_memory(
                lambda: self._masker.point(concept, masks, outside=outside, progress=searching)
            )
        self._findings[concept] = found
        return Concept.of(concept, found)

    def repair(
        self,
        ratings: Ratings,
        *,
        val: Any = None,
        test: Any = None,
        challenge: Any = None,
        setting: Literal["all", "head"] = "all",
        method: Method = "auto",
        strength: float | None = None,
        learning_rate: float | None = None,
        epochs: int | None = None,
        flips: bool = False,
        budget: float = BUDGET,
        seed: int = 0,
    ) -> Result:
        """Retrains a copy of the model on the ratings, and checks it.

        Args:
            ratings: By concept id, the importance that it should have, from 0 to 1, or "fine" or "unsure".
                Up to 0.25 flags a concept: the model is taught to ignore it.
            val: A Dataset to choose the epoch by. Those that were held out for this then join the training.
            test: A Dataset for the check, likewise. The old model should not have trained on it.
            challenge: A Dataset of hard photos that nothing trains on. A failure there rules out "fixed".
            setting: "all" trains every weight. "head" trains the last layer, and seldom removes a shortcut.
            method: "auto" is concept swap with a light CoRe term. "core" is the paper's term alone.
            strength: λ, the weight of the CoRe term. By default it is scaled to the model.
            learning_rate: By default, that of the setting.
            epochs: By default as many as help. Giving a number turns off stopping early.
            flips: Mirrors and turns the pictures. Only where that cannot change a label.
            budget: The accuracy that a class may lose for no gain, from 0 to 1.
            seed: Draws the batches and the edits.

        Raises:
            Refusal: For input that cannot be used. The message says what to do.
        """
        _require(setting in ("all", "head"), 'setting= must be "all" or "head".')
        _require(method in get_args(Method), 'method= must be "auto" or "core".')
        _require(epochs is None or (isinstance(epochs, int) and epochs > 0), "epochs= must be 1 or more.")
        _require(learning_rate is None or learning_rate > 0, "learning_rate= must be above 0.")
        _require(strength is None or strength >= 0, "strength= must be 0 or more.")
        _require(0 <= budget <= 1, "budget= must be from 0 to 1.")
        options = Options(
            setting=setting,
            method=method,
            strength=strength,
            learning_rate=learning_rate,
            epochs=epochs,
            flips=flips,
            seed=seed,
        )
        guidance = self._guidance(ratings)
        with progress_bar(self._progress) as step:
            photos = self._photos.joined(val=val, test=test, challenge=challenge)
            splits = self._splits(photos, guidance, stage(step("Outlining the concepts"), 0, 0.05))

            def retrained() -> Result:
                student = copy.deepcopy(self._teacher)
                _, assessed = loop.retrain(
                    self._teacher,
                    student,
                    splits,
                    guidance,
                    options,
                    steps=lambda name: stage(step(name), 0.05, 1),
                )
                judgement, model = (
                    judge(assessed.checked.evidence, budget=budget),
                    unwrap(student, self._model),
                )
                scores = assessed.ias_before, assessed.ias_after
                return Result(model, judgement, *scores, self.classes, assessed.checked.pairs, splits.test)

            return within_memory(retrained)

    def check(
        self,
        model: nn.Module,
        ratings: Ratings,
        *,
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        size: int | tuple[int, int] | None = None,
        test: Any = None,
        challenge: Any = None,
        budget: float = BUDGET,
    ) -> Result:
        """Tests any model for the same classes against the ratings, with no training. See `Result.passes`.

        Args:
            model: Of any architecture. It must not have trained on the test photos; see `held_out`.
            ratings: As for `repair`.
            mean: What this model's input is normalised with. By default, the same as the reviewed model's.
            std: The same.
            size: This model's input size, if it is another. The pictures are resized to it.
            test: A Dataset to test on, in the form of the one that was given to `extract`.
            challenge: A Dataset of hard photos, likewise.
            budget: The accuracy that a class may lose for no gain, from 0 to 1.

        Raises:
            Refusal: For input that cannot be used. The message says what to do.
        """
        guidance, teacher, reviewed = self._guidance(ratings), self._teacher, self._photos.feed
        feed = Feed.of(mean, std, size, reviewed.target)
        feed = feed if feed.mean else replace(feed, mean=reviewed.mean, std=reviewed.std)
        channels = len(feed.mean or ()) if mean is not None and np.size(mean) == 3 else teacher.mean.shape[1]
        other, count = wrap(model, feed, channels, feed.size or self._photos.data.size, teacher.device)
        _require(count == len(self.classes), f"This model has {count} classes, not {len(self.classes)}.")
        other.size = feed.size
        with progress_bar(self._progress) as step:
            photos = self._photos.joined(test=test, challenge=challenge)
            splits = self._splits(photos, guidance, stage(step("Outlining the concepts"), 0, 0.3))
            checking = stage(step("Checking the model"), 0.3, 1)
            checked = within_memory(
                lambda: check(teacher, other, splits, guidance, effects=False, progress=checking)
            )
        return Result(
            model,
            judge(checked.evidence, budget=budget),
            None,
            None,
            self.classes,
            checked.pairs,
            splits.test,
        )

    @property
    def held_out(self) -> list[int]:
        """The rows of `train` that were drawn for the check. Empty if `extract` was given `test=`."""
        return self._photos.rows("test").tolist()

    def _guidance(self, ratings: Ratings) -> Guidance:
        _require(
            isinstance(ratings, Mapping), "Give the ratings by concept id, as in {review.concepts[0].id: 0}."
        )
        findings = self._findings
        for concept, rating in ratings.items():
            _require(concept in findings, f"There is no concept {concept!r}. The ids are {sorted(findings)}.")
            valid = rating in ("fine", "unsure") or (isinstance(rating, Real) and 0 <= float(rating) <= 1)
            _require(valid, f'A rating is a number from 0 to 1, "fine" or "unsure", not {rating!r}.')
        numbers = {
            int(concept): float(rating) for concept, rating in ratings.items() if not isinstance(rating, str)
        }
        _require(bool(numbers), "Give at least one concept a number: 0 if it should not matter.")
        return Guidance(
            numbers,
            fine=[concept for concept, rating in ratings.items() if rating == "fine"],
            halos={concept: found.surrounds for concept, found in findings.items() if found.surrounds},
            effects={concept: found.effect.value for concept, found in findings.items()},
            areas={concept: found.area for concept, found in findings.items()},
            conditions={concept: found.condition for concept, found in findings.items() if found.condition},
        )

    def _splits(self, photos: Photos, guidance: Guidance, progress: Progress) -> Splits:
        names = ["train", "val", "test", *(["challenge"] if "challenge" in photos.given else [])]
        answered = {*guidance.ratings, *guidance.fine}
        # Where concepts overlap, the later one gets the pixel: an answered one, and then a smaller one.
        order = sorted(
            self._findings, key=lambda concept: (concept in answered, -self._findings[concept].area)
        )
        parts = [stage(progress, place / len(names), (place + 1) / len(names)) for place in range(len(names))]
        return Splits(
            *(self._masker.masked(photos, name, order, part) for name, part in zip(names, parts, strict=True))
        )

    def __repr__(self) -> str:
        return showing.review_text(self._ordered(), self.classes)

    def _repr_html_(self) -> str:
        return showing.review_html(self._ordered(), self.classes, self._masker.sample_of)

    def _ordered(self) -> dict[int, Finding]:
        return {concept.id: self._findings[concept.id] for concept in self.concepts}


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise Refusal(message)
