"""The points at which files can be read in more than one way, and the user's say on them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from conceptloop.errors import Refusal
from conceptloop.images.entries import Split, folded, some

NONE = "none"
SPLIT = "split:"  # starts the name of a question about one folder, or one value of a split column
_SPLITS = {"train": "Training", "val": "Validation", "test": "Test", "challenge": "Challenge"}


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How the files are to be read. What is not stated is left to the files."""

    labels: str | None = None  # "folders", or tables by their paths, with commas between them
    file_column: str | None = None  # a heading, or a number from 1
    label_column: str | None = None  # likewise; or several 0/1 columns, with commas between them
    split_column: str | None = None  # likewise, or "none"
    group_column: str | None = None
    target: str | None = None  # the one of several yes/no outputs that the project examines
    label_from: str | None = None  # "all" or "files", where the files contradict one class given for all
    class_level: str | None = None  # how deep the class folders lie, from 1
    mask_files: str | None = None  # "skip" or "keep"
    encoding: str | None = None  # of the tables
    splits: dict[str, str] = field(default_factory=dict)  # the split that a folder or a cell stands for
    exclude: tuple[str, ...] = ()  # patterns of files to leave out

    @property
    def answers(self) -> dict[str, str]:
        """By the names of their questions."""
        stated = {name: answer for name, answer in vars(self).items() if isinstance(answer, str)}
        return stated | {SPLIT + name: split for name, split in self.splits.items()}


@dataclass(frozen=True)
class Option:
    value: str
    text: str


@dataclass(frozen=True)
class Question:
    name: str  # of the setting that answers it
    text: str
    options: list[Option]
    answer: str | None  # None while it is open

    @property
    def remedy(self) -> str:
        """For the command line."""
        values = some([option.value for option in self.options], 20)
        if self.name.startswith(SPLIT):
            return f"{self.text} Pass --split {self.name.removeprefix(SPLIT)}=X, with X one of {values}."
        return f"{self.text} Pass --{self.name.replace('_', '-')} with one of {values}."


class Unsettled(Refusal):
    """Reading cannot go on without an answer."""


class Interview:
    """Notes every choice that is made while reading, so that the plan can show it and the user change it.

    A `draft` takes the first option where it would have to ask.
    """

    def __init__(self, reading: Reading, *, draft: bool = False) -> None:
        self.reading, self._draft = reading, draft
        self._answers = {folded(name): answer for name, answer in reading.answers.items()}
        self.questions: dict[str, Question] = {}

    def given(self, name: str) -> str | None:
        return self._answers.get(folded(name))

    def applies_elsewhere(self, name: str) -> bool:
        """Whether another table has taken the answer already."""
        return self._draft or name in self.questions

    def ask(self, name: str, text: str, options: Mapping[str, str], default: str | None) -> str:
        """The user's answer, or else the `default`, which is None unless the files leave no doubt."""
        given = self.given(name)
        if given is not None:
            default = given if given in options else {folded(key): key for key in options}.get(folded(given))
            text = text if default else f"There is no “{given}” to choose. {text}"
        return self.settle(name, text, options, default)

    def settle(self, name: str, text: str, options: Mapping[str, str], answer: str | None) -> str:
        """Like `ask`, for a caller that has looked at the user's answer itself."""
        if answer is None and self._draft:
            return next(iter(options))
        if answer is None or name not in self.questions:
            self.questions[name] = Question(name, text, [Option(*each) for each in options.items()], answer)
        if answer is None:
            raise Unsettled(self.questions[name].remedy)
        return answer

    def ask_splits(
        self, defaults: Mapping[str, str | None], text: str, *, none: str
    ) -> dict[str, Split | None]:
        """The split that each name stands for. `text` has a place for the name. All are asked at once."""
        answers: dict[str, Split | None] = {}
        unsettled: list[str] = []
        for name, default in defaults.items():
            try:
                answer = self.ask(SPLIT + name, text.replace("{}", name), _SPLITS | {NONE: none}, default)
                answers[name] = None if answer == NONE else answer  # type: ignore[assignment]
            except Unsettled as question:
                unsettled.append(str(question))
        if unsettled:
            raise Unsettled("\n".join(unsettled))
        return answers


def listed(answer: str, names: Sequence[str]) -> list[str]:
    """The items of an answer that has commas between them, unless the commas belong to one name."""
    return [answer] if answer in names else [item.strip() for item in answer.split(",")]
