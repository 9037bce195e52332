"""Masks that lie among the photos. Names only suggest them, so a few of each kind are looked at."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from PIL import Image

from conceptloop.images.decode import decode
from conceptloop.images.entries import plural
from conceptloop.images.folders import folder_of
from conceptloop.images.kinds import SUFFIXES, Unreadable
from conceptloop.images.questions import Interview
from conceptloop.images.sources import File
from conceptloop.images.words import CONTAINERS, MASKS, mentions, plain

_LOOKED_AT = 5
_MOST_PIXELS = 50 * 10**6
_MARK = "|".join(sorted(MASKS))
_MARKED = re.compile(rf"[ _.-]({_MARK})(_\d)?$|^({_MARK})[ _.-]", re.IGNORECASE)
_SUFFIXES = re.compile(r"(\.[a-z]{3,4})+$", re.IGNORECASE)


def find_masks(images: Sequence[File], interview: Interview) -> list[File]:
    masks: list[File] = []
    doubted: list[File] = []
    kinds = list(_suspects(images))
    suspected = {file.path for suspects, _ in kinds for file in suspects}
    for suspects, is_paired in kinds:
        paths = suspected if len(suspected) < len(images) else {file.path for file in suspects}
        others = [file for file in images if file.path not in paths]
        if others and _are_flat(suspects) and not _are_flat(others):
            masks += suspects
        elif is_paired:
            doubted += suspects
    if not (masks or doubted):
        return []
    text = f"Are files like “{(doubted or masks)[0].path}” masks, or photos?"
    options = {"skip": f"Masks: leave out {plural(len(masks) + len(doubted), 'file')}", "keep": "Photos"}
    answer = interview.ask("mask_files", text, options, None if doubted else "skip")
    return [*masks, *doubted] if answer == "skip" else masks if doubted else []


def pair_masks(masks: Iterable[str], images: Iterable[str]) -> dict[str, str]:
    """Each image's mask, by path: `<image>.png`, or else the nearest namesake, such as `a_mask.png`."""
    photos, files = set(images), set(masks)
    pairs = {image: f"{image}.png" for image in photos if f"{image}.png" in files}
    by_stem = defaultdict(list)
    for image in photos:
        by_stem[_stem(image)].append(image)
    for mask in sorted(files - set(pairs.values())):
        namesakes = by_stem.get(_MARKED.sub("", _stem(mask)), [])
        if mask in photos and len(files & photos) < len(files):  # the photo itself, among masks
            continue
        shared = {image: len(_folders(image) & _folders(mask)) for image in namesakes}
        nearest = [image for image, count in shared.items() if count == max(shared.values())]
        if len(nearest) == 1:
            pairs.setdefault(nearest[0], mask)
    return pairs


def _stem(path: str) -> str:
    return _SUFFIXES.sub("", path.rpartition("/")[2]).casefold()


def _folders(path: str) -> set[str]:
    return {name for name in map(plain, path.split("/")[:-1]) if name not in MASKS | CONTAINERS}


def _names_masks(folder: str) -> bool:
    """`labels` holds masks, but `label_missing` is a class, and `seg_train` a split."""
    return plain(folder) in MASKS or mentions(folder, MASKS - {"label", "labels", "seg"})


def _suspects(images: Sequence[File]) -> Iterator[tuple[list[File], bool]]:
    """Files that are named as masks are, and whether they also go one for one with other files."""
    folders = {folder_of(file.path) for file in images}
    shared = set.intersection(*(set(folder.split("/")) for folder in folders))
    marked = {at for at in folders if any(map(_names_masks, set(at.split("/")) - shared))}
    endings: list[tuple[File, str]] = []
    inside: list[tuple[File, str]] = []
    by_stem: dict[tuple[str, str], list[File]] = defaultdict(list)
    for file in images:
        folder, _, name = file.path.rpartition("/")
        stem = name.rpartition(".")[0] or name
        if name.endswith(".png") and stem.lower().endswith(SUFFIXES):  # as masks are exported
            endings.append((file, stem.rpartition(".")[0]))
        elif _MARKED.search(stem):
            endings.append((file, _MARKED.sub("", stem)))
        elif folder in marked:
            inside.append((file, stem))
        else:
            by_stem[folder, stem].append(file)
    for named in filter(None, (endings, inside)):
        stems = {stem for _, stem in by_stem} | {stem for _, stem in inside if named is endings}
        yield [file for file, _ in named], 2 * sum(stem in stems for _, stem in named) > len(named)
    twins = defaultdict(list)
    for file in (file for same in by_stem.values() if len(same) > 1 for file in same):
        twins[file.path.rpartition(".")[2].lower()].append(file)
    if len(twins) > 1:
        kind = max(twins, key=lambda kind: (_are_flat(twins[kind]), kind == "png", kind))
        yield twins[kind], 4 * len(twins[kind]) > len(images)


def _are_flat(files: Sequence[File]) -> bool:
    """Whether most are areas of one colour each. JPEG's ringing touches only the edges between them."""
    flat = []
    for file in files[:: -(-len(files) // _LOOKED_AT)]:
        try:
            image = decode(file.read(), window=lambda: (0, 255), max_pixels=_MOST_PIXELS).image
        except Unreadable:
            continue
        grey = np.asarray(image.resize((128, 128), Image.Resampling.NEAREST).convert("L"))
        flat.append(np.sort(np.bincount(grey.ravel()))[-8:].sum() > 0.95 * grey.size)
    return 2 * sum(flat) > len(flat)
