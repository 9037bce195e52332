"""Training, validation and test splits that no copy of an image and no group straddles."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from conceptloop.images.entries import SPLITS, Entry, Skipped, Split, plural, some
from conceptloop.thresholds import FEWEST

# The check needs more held-out images than a plain accuracy does.
_SHARES: dict[Split, float] = {"train": 0.65, "val": 0.15, "test": 0.2}
_FIRST_TO_LAST: tuple[Split, ...] = (*SPLITS, "challenge")
_AFFORDABLE = 0.4  # the most of a class that goes to the test, so that a verdict has enough
_WORDS = {"train": "training", "val": "validation", "test": "test"}


@dataclass(frozen=True)
class Earlier:
    """What a project holds already, when more images join it."""

    paths: Mapping[str, str]  # by hash
    groups: Mapping[str, Split]
    near: Sequence[tuple[int, Split]] = ()  # a new entry's position, and the split of a near copy of it


@dataclass
class Division:
    splits: dict[int, Split] = field(default_factory=dict)  # by position, for the entries that are kept
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # Those that were given if there are any, since the user's model has seen what is drawn from its training.
    held_out: tuple[Split, ...] = ()


def divide(
    entries: Sequence[Entry],
    hashes: Sequence[str],
    earlier: Earlier | None = None,
    near: Sequence[tuple[int, int]] = (),
) -> Division:
    """Keeps the given splits and draws the missing ones, class by class. No draw parts the `near` copies.

    The draw is seeded by the images' content, so it does not depend on their names, order or layout.
    """
    division = Division()
    copies: dict[str, list[int]] = defaultdict(list)
    for at, digest in enumerate(hashes):
        copies[digest].append(at)
    kept = [_settle_copies(entries, same, hashes, earlier, division) for same in copies.values()]
    if twins := [entries[at].file.path for same in kept for at in same[1:]]:
        division.notes.append(
            f"Exact copies of other images, kept in the same split as those: {some(twins)}."
        )

    units = _tie(entries, [same for same in kept if same])
    given = [_given_split(entries, unit, earlier) for unit in units]
    moved = sum(
        entries[at].split not in (None, split)
        for unit, split in zip(units, given, strict=True)
        for at in unit
    )
    if moved:
        division.notes.append(f"{plural(moved, 'image')} changed split, so that each group stays in one.")

    units, given = _tie_near(units, given, near, earlier)
    source, missing = _what_to_draw(set(given), earlier)
    pool = [unit for unit, split in zip(units, given, strict=True) if split == source]
    for unit, split in zip(units, given, strict=True):
        division.splits |= dict.fromkeys(unit, split or "train")
    division.held_out = tuple(split for split in SPLITS[1:] if split not in missing) or SPLITS[1:]
    if missing and pool:
        pool.sort(key=lambda unit: hashlib.sha256(min(hashes[at] for at in unit).encode()).digest())
        division.splits |= _draw(entries, pool, missing)
        names = " and ".join(_WORDS[split] for split in missing)
        drawn_from = f"from the {_WORDS[source]} images" if source else "at random"
        division.notes.append(f"The {names} images were drawn {drawn_from}, class by class.")
    return division


def empty_cells(classes: Sequence[str], counts: Mapping[str, Sequence[int]]) -> list[str]:
    """Notes on the classes that a split lacks."""
    notes = []
    for split in SPLITS:
        if empty := [name for name, count in zip(classes, counts[split], strict=True) if not count]:
            notes.append(f"{some(empty)} {'has' if len(empty) == 1 else 'have'} no {_WORDS[split]} images.")
    return notes


def _settle_copies(
    entries: Sequence[Entry], same: list[int], hashes: Sequence[str], earlier: Earlier | None, into: Division
) -> list[int]:
    """Which of the files with the same bytes stay."""
    paths = {at: entries[at].file.path for at in same}
    if earlier and (known := earlier.paths.get(hashes[same[0]])):
        reason = f"is already in the project, as “{known}”"
        into.skipped += [Skipped(path, reason, "duplicate") for path in paths.values()]
        return []
    if len(same) == 1:
        return same
    by_label = {entries[at].label: at for at in same}
    if len(by_label) > 1:
        for at in same:
            other = next(other for label, other in by_label.items() if label != entries[at].label)
            reason = f"is a duplicate of “{paths[other]}”, in the conflicting class “{entries[other].label}”"
            into.skipped.append(Skipped(paths[at], reason, "conflict"))
        return []
    first = _first_split(entries[at].split for at in same)
    stay = [at for at in same if entries[at].split in (None, first)]
    for at in sorted(set(same) - set(stay)):
        reason = f"is a duplicate of “{paths[stay[0]]}”, which is in another split"
        into.skipped.append(Skipped(paths[at], reason, "duplicate"))
    return stay


def _first_split(splits: Iterable[Split | None]) -> Split | None:
    """What a model may have trained on cannot test it, so training wins."""
    given = set(splits)
    return next((split for split in _FIRST_TO_LAST if split in given), None)


def _tie(entries: Sequence[Entry], copies: list[list[int]]) -> list[list[int]]:
    """The sets of images that must share a split: copies, groups, and groups that share a copy.

    A challenge photo was chosen for itself, so its group does not move it.
    """
    first_of_group: dict[str, int] = {}
    links = [
        (number, first_of_group.setdefault(group, number))
        for number, same in enumerate(copies)
        if all(entries[at].split != "challenge" for at in same)
        for group in filter(None, (entries[at].group for at in same))
    ]
    return [[at for number in linked for at in copies[number]] for linked in _linked(len(copies), links)]


def _tie_near(
    units: list[list[int]],
    given: list[Split | None],
    near: Sequence[tuple[int, int]],
    earlier: Earlier | None,
) -> tuple[list[list[int]], list[Split | None]]:
    """Near copies stay together, unless given splits part them. One without a split follows the other."""
    unit_of = {at: number for number, unit in enumerate(units) for at in unit}
    pairs = [(unit_of[one], unit_of[other]) for one, other in near if one in unit_of and other in unit_of]
    beside: dict[int, list[Split | None]] = defaultdict(list)
    for one, other in pairs:
        beside[one].append(given[other])
        beside[other].append(given[one])
    for at, split in earlier.near if earlier else ():
        beside[unit_of.get(at, -1)].append(split)
    tied = _linked(len(units), [(one, other) for one, other in pairs if given[one] == given[other]])
    splits = [
        given[linked[0]]
        or _first_split(s for number in linked for s in beside.get(number, ()) if s != "challenge")
        for linked in tied
    ]
    return [[at for number in linked for at in units[number]] for linked in tied], splits


def _linked(count: int, links: Iterable[tuple[int, int]]) -> list[list[int]]:
    """The numbers below `count`, in the sets that the links join."""
    leader = list(range(count))

    def find(at: int) -> int:
        while leader[at] != at:
            leader[at] = leader[leader[at]]
            at = leader[at]
        return at

    for one, other in links:
        leader[find(one)] = find(other)
    sets: dict[int, list[int]] = defaultdict(list)
    for at in range(count):
        sets[find(at)].append(at)
    return list(sets.values())


def _given_split(entries: Sequence[Entry], unit: list[int], earlier: Earlier | None) -> Split | None:
    if any(entries[at].split == "challenge" for at in unit):
        return "challenge"
    fixed = _first_split(earlier.groups.get(entries[at].group or "") for at in unit) if earlier else None
    return fixed or _first_split(entries[at].split for at in unit)


def _what_to_draw(given: set[Split | None], earlier: Earlier | None) -> tuple[Split | None, list[Split]]:
    """The images to draw from, and the splits to draw. What is not drawn is for training."""
    if earlier:
        return None, ["val", "test"]
    missing: list[Split] = [split for split in SPLITS[1:] if split not in given]
    if None in given:
        return None, missing
    if "train" in given:
        return "train", missing
    # Only held-out folders were given. A repair needs something to train on.
    source = _first_split(given - {"challenge"})
    return source, [source or "val", *missing]


def _draw(entries: Sequence[Entry], pool: list[list[int]], splits: list[Split]) -> dict[int, Split]:
    """Each unit goes where its classes are furthest below their share. Large units go first."""
    totals = Counter(entries[at].label for unit in pool for at in unit)
    quotas = {label: _quotas(total, splits) for label, total in totals.items()}
    filled: Counter[tuple[Split, str]] = Counter()
    drawn = {}
    for unit in sorted(pool, key=len, reverse=True):
        labels = [entries[at].label for at in unit]
        fullness = {
            split: sum(filled[split, label] / quotas[label][split] for label in labels)
            for split in quotas[labels[0]]
        }
        choice = min(fullness, key=fullness.__getitem__)
        for at, label in zip(unit, labels, strict=True):
            filled[choice, label] += 1
            drawn[at] = choice
    return drawn


def _quotas(total: int, splits: list[Split]) -> dict[Split, float]:
    """How many of a class's images each split should get."""
    quotas = {split: _SHARES[split] * total for split in splits}
    if "test" in quotas and _AFFORDABLE * total >= FEWEST:
        quotas["test"] = max(quotas["test"], FEWEST)
    return {"train": total - sum(quotas.values()), **quotas}
