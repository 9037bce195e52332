"""The classes' spelling and order."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from conceptloop.errors import Refusal
from conceptloop.images.entries import Entry, Listing, folded, some


def class_order(entries: Sequence[Entry], given: Sequence[str] | None, *, limit: int) -> list[str]:
    """Sorted as torchvision's `ImageFolder` sorts them (1, 10, 2), unless the order is `given`."""
    found = sorted({entry.label for entry in entries})
    classes = list(given or found)
    if len(classes) > limit:
        raise Refusal(f"There are {len(classes):,} classes, past the limit of {limit:,}: {some(classes)}.")
    if unknown := sorted(set(found) - set(classes)):
        raise Refusal(f"There are images of {some(unknown)}, but the classes are {some(classes, 20)}.")
    return classes


def respell(listing: Listing, known: Sequence[str]) -> Listing:
    """`OK` and `ok` are one class, unless they are two known classes or two folders side by side."""
    counts = Counter(entry.label for entry in listing.entries)
    parents = defaultdict(set)
    for entry in listing.entries:
        above, folder, _ = f"/{entry.file.path}".partition(f"/{entry.label}/")
        if folder:
            parents[entry.label].add(above)
    spellings = defaultdict(list)
    # The training images' spelling set the order of the model's outputs.
    trained = {entry.label for entry in listing.entries if entry.split == "train"}
    found = sorted(counts.keys() - set(known), key=lambda name: (name not in trained, -counts[name], name))
    for name in [*known, *found]:
        spellings[folded(name).removesuffix(".")].append(name)
    renamed = {
        name: first
        for first, *others in spellings.values()
        for name in others
        if name not in known and not parents[name] & parents[first]
    }
    listing.notes += [f"“{name}” is taken for “{first}”." for name, first in renamed.items()]
    if renamed:
        listing.entries = [replace(e, label=renamed.get(e.label, e.label)) for e in listing.entries]
    return listing
