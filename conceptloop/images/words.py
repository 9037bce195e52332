"""What the names of folders, tables and columns usually mean. A name that is not here leads to a question."""

import re
from collections.abc import Iterable
from functools import lru_cache

from conceptloop.images.entries import Split, folded


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_SPLITS: dict[str, Split] = {
    **dict.fromkeys(_set("train training trainset trainingset trainval"), "train"),
    **dict.fromkeys(_set("val valid validation validate dev valset validset"), "val"),
    **dict.fromkeys(_set("test testing testset holdout heldout eval evaluation"), "test"),
    "challenge": "challenge",
}
CONTAINERS = _set("set data dataset image images img imgs photo photos pictures files split raw")
FILES = _set("file filename filepath path image imagename imagepath imagefile imageid img photo picture")
# In order of preference, where two columns say the same.
LABELS = ("label", "labels", "class", "classname", "labelname", "classid", "labelid", "target", "y")
FINDINGS = _set(
    "category diagnosis dx defect defecttype defectclass finding findings findinglabels disease species "
    "breed grade quality verdict tags truth groundtruth truelabel trueclass"
)
SPLIT_HEADINGS = _set("split subset partition datasplit splitid")
GROUPS = _set("group groupid batch batchid lot")
PEOPLE = _set("patient patientid subject subjectid study studyid case caseid lesionid")
# Where, when, by whom or of whom a photo was taken.
ORIGINS = _set(
    "site camera cam bench line shift batch lot part day date time week month year session source place "
    "location hospital clinic scanner device station machine operator lighting background view patient "
    "subject study sex gender age width height group fold folder note notes comment comments "
    "remark remarks description "
    "monday tuesday wednesday thursday friday saturday sunday"
)
QUALIFIERS = _set("id name no nr number code type model position image photo original")  # as in camera_id
VERDICTS = _set(
    "ok nok ng good bad def defect defects defective normal abnormal pass fail healthy benign malignant "
    "positive negative"
)
MASKS = _set("mask masks seg segmentation segmentations gt groundtruth annotation annotations label labels")
GUESSES = _set("submission prediction predictions predicted pred preds")


@lru_cache(maxsize=4096)
def words(name: str) -> tuple[str, ...]:
    """`Seg_TrainSet2` gives seg, train, set."""
    return tuple(re.findall(r"[^\W\d_]+", folded(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))))


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", folded(name))


def mentions(name: str, vocabulary: frozenset[str]) -> bool:
    return plain(name) in vocabulary or not vocabulary.isdisjoint(words(name))


def are_verdicts(names: Iterable[str]) -> bool:
    return any(mentions(name, VERDICTS) for name in names)


def are_origins(names: Iterable[str]) -> bool:
    return all(mentions(name, ORIGINS) or re.fullmatch(r"\d{4}-\d\d(-\d\d)?", name) for name in names)


def split_hinted(name: str) -> Split | None:
    """The split that a name mentions, as `seg_train` does, and `test_tube` too."""
    found = {_SPLITS[word] for word in (*words(name), plain(name)) if word in _SPLITS}
    return "train" if found == {"train", "val"} else found.pop() if len(found) == 1 else None


@lru_cache(maxsize=4096)
def split_named(name: str) -> Split | None:
    """The split that a name means and nothing else, as `Validation`, `training_set` and `test1` do."""
    others = [word for word in words(name) if word not in _SPLITS and word not in CONTAINERS]
    return split_hinted(name) if not others or plain(name) in _SPLITS else None
