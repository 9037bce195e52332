"""How a set of files was read, for the user to see and change before the long work starts."""

import gc
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from conceptloop.errors import Refusal
from conceptloop.images.classes import class_order
from conceptloop.images.entries import SPLITS, Listing, Skipped, folded, some
from conceptloop.images.layout import read_layout
from conceptloop.images.outputs import NO_OUTPUTS, classes_for
from conceptloop.images.questions import NONE, Interview, Question, Reading
from conceptloop.images.sheets import spread
from conceptloop.images.sources import File

DRAWN = "drawn"  # in place of a split, for the images whose split is still to be drawn
_SAMPLES = 4
_EXAMPLES = 5


@dataclass(frozen=True)
class LeftOut:
    kind: str
    count: int
    examples: list[Skipped]


@dataclass(frozen=True, kw_only=True)
class Plan:
    classes: list[str] = field(default_factory=list)
    counts: dict[str, list[int]] = field(default_factory=dict)  # per split, the images in each class
    samples: list[list[str]] = field(default_factory=list)  # some paths for each class
    left_out: list[LeftOut] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)  # that are kept with the images
    outputs: list[str] = field(default_factory=list)  # if there are several yes/no outputs
    notes: list[str] = field(default_factory=list)
    questions: list[Question] = field(default_factory=list)  # every choice that was made, or is open
    problem: str | None = None  # why the import cannot start

    @property
    def open_questions(self) -> list[Question]:
        return [question for question in self.questions if question.answer is None]

    @property
    def images(self) -> int:
        return sum(map(sum, self.counts.values()))


@contextmanager
def _uncollected() -> Iterator[None]:
    """A plan makes millions of objects and no cycles. Looking for some would double its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_uncollected()
def make_plan(
    files: Sequence[File],
    reading: Reading,
    known: Sequence[str] = (),
    *,
    label: str | None = None,
    challenge: bool = False,
    key: str | None = None,
    most_classes: int,
) -> tuple[Plan, Listing]:
    """`known` are the classes in the order of the model's outputs or, with a target, those outputs.

    Files that cannot be read as they are give a plan with a `problem`, and an empty listing.
    """
    interview = Interview(reading)
    target = {folded(name): name for name in known}.get(folded(reading.target or ""))
    classes, outputs = (classes_for(target), known) if target else (known, ())
    try:
        listing = read_layout(files, classes, interview, label=label, outputs=outputs, key=key)
        if listing.target and known and not target:
            raise Refusal(f"The target “{listing.target}” is not among the outputs {some(list(known), 20)}.")
        if reading.target not in (None, NONE) and not (listing.target or target):
            raise Refusal(NO_OUTPUTS)
        classes = classes_for(listing.target) if listing.target else classes
        classes = class_order(listing.entries, classes, limit=max(most_classes, len(known)))
    except Refusal as refusal:
        problem = str(refusal).replace("\0", "")
        return Plan(questions=list(interview.questions.values()), problem=problem), Listing()
    if challenge:
        listing.entries = [replace(entry, split="challenge") for entry in listing.entries]
    return _describe(listing, classes, list(interview.questions.values())), listing


def _describe(listing: Listing, classes: list[str], questions: list[Question]) -> Plan:
    counts = Counter((entry.split or DRAWN, entry.label) for entry in listing.entries)
    paths, skipped = defaultdict(list), defaultdict(list)
    columns: dict[str, str] = {}
    for entry in listing.entries:
        paths[entry.label].append(entry.file.path)
        columns |= entry.columns
    for each in listing.skipped:
        skipped[each.kind].append(each)
    splits = {split for split, _ in counts}
    return Plan(
        classes=classes,
        counts={
            s: [counts[s, name] for name in classes] for s in (*SPLITS, "challenge", DRAWN) if s in splits
        },
        samples=[list(spread(paths[name], _SAMPLES)[:_SAMPLES]) for name in classes],
        left_out=[LeftOut(kind, len(each), each[:_EXAMPLES]) for kind, each in skipped.items()],
        columns=list(columns),
        outputs=listing.outputs,
        notes=listing.notes,
        questions=questions,
    )
