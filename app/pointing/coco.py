"""COCO JSON, as CVAT and Label Studio export it: polygons, run lengths and boxes."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import unquote

import numpy as np
from PIL import Image, ImageDraw
from pydantic import BaseModel, Field, ValidationError

from conceptloop.app.errors import Refusal
from conceptloop.images.sources import File

_DRAWN = 2048  # pixels along the longer side, at most
_Key = int | str
_Place = Annotated[float, Field(ge=-1e6, le=1e6)]
_Side = Annotated[int, Field(gt=0, le=10**6)]


class _Runs(BaseModel):
    counts: list[int] | str
    size: tuple[_Side, _Side]  # height, width


class _Annotation(BaseModel):
    image_id: _Key
    category_id: _Key | None = None
    segmentation: list[list[_Place]] | _Runs | None = None
    bbox: list[_Place] | None = None


class _Photo(BaseModel):
    id: _Key
    file_name: str
    width: _Side
    height: _Side


class _Category(BaseModel):
    id: _Key
    name: str


class _Coco(BaseModel):
    images: list[_Photo]
    annotations: list[_Annotation]
    categories: list[_Category] = []


@dataclass(frozen=True)
class Shapes:
    """All that a file says of one photo."""

    photo: _Photo
    annotations: list[_Annotation]

    @property
    def name(self) -> str:
        return self.photo.file_name

    def draw(self, most_pixels: int) -> tuple[Image.Image, Image.Image]:
        """The masks, and the boxes that have no mask."""
        scale = min(1, _DRAWN / max(self.photo.width, self.photo.height))
        size = max(1, round(self.photo.width * scale)), max(1, round(self.photo.height * scale))
        masks, boxes = Image.new("L", size), Image.new("L", size)
        for annotation in self.annotations:
            if isinstance(outline := annotation.segmentation, _Runs):
                masks.paste(255, mask=self._unpack(outline, most_pixels).resize(size))
            elif polygons := [points for points in outline or [] if len(points) >= 6]:
                for points in polygons:
                    corners = [place * scale for place in points[: len(points) // 2 * 2]]
                    ImageDraw.Draw(masks).polygon(corners, fill=255)
            elif annotation.bbox and len(annotation.bbox) == 4 and min(annotation.bbox[2:]) > 0:
                left, top, width, height = (place * scale for place in annotation.bbox)
                corner = left + max(0, width - 1), top + max(0, height - 1)
                ImageDraw.Draw(boxes).rectangle([(left, top), corner], fill=255)
            else:
                raise Refusal(f"An annotation of “{self.name}” has neither a mask nor a box.")
        return masks, boxes

    def _unpack(self, runs: _Runs, most_pixels: int) -> Image.Image:
        """Runs go down the columns, and start outside the thing."""
        counts = _uncompress(runs.counts) if isinstance(runs.counts, str) else runs.counts
        height, width = runs.size
        if height * width > most_pixels:
            raise Refusal(
                f"The mask of “{self.name}” has more than {most_pixels:,} pixels, which is the limit."
            )
        if sum(counts) != height * width or min(counts) < 0:
            raise Refusal(f"The mask of “{self.name}” is damaged: its runs do not add up to its size.")
        inside = np.repeat(np.arange(len(counts)) % 2 == 1, counts)
        return Image.fromarray(inside.reshape(width, height).T).convert("L")


def read_coco(files: Sequence[File], category: str | None) -> list[Shapes]:
    """A photo without annotations has not been labelled yet, and is left out."""
    found, names = [], set()
    for coco in map(_parse, files):
        names |= {each.name for each in coco.categories}
        wanted = {each.id for each in coco.categories if each.name == category}
        of_photo = defaultdict(list)
        for annotation in coco.annotations:
            if category is None or annotation.category_id in wanted:
                of_photo[annotation.image_id].append(annotation)
        found += [Shapes(photo, of_photo.pop(photo.id)) for photo in coco.images if photo.id in of_photo]
        if of_photo:
            raise Refusal(f"The COCO file annotates an image {next(iter(of_photo))}, but does not list it.")
    if category is not None and category not in names:
        raise Refusal(f"The COCO file has no category “{category}”. It has: {', '.join(sorted(names))}.")
    return found


def _parse(file: File) -> _Coco:
    try:
        return _Coco.model_validate(json.loads(file.read()))
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"][:3])) or "its top level"
        raise Refusal(f"“{file.path}” is not COCO JSON. At {place}: {first['msg']}.") from None
    except (ValueError, RecursionError) as error:
        raise Refusal(f"“{file.path}” is not JSON: {error}.") from None


def _uncompress(text: str) -> list[int]:
    """Five bits a letter, lowest first. From the fourth on, a count is its difference from two before."""
    counts: list[int] = []
    number = shift = 0
    for letter in text:
        bits = ord(letter) - 48
        number, shift = number | (bits & 31) << shift, min(shift + 5, 60)
        if not bits & 32:
            number -= (1 << shift) * bool(bits & 16)
            counts.append(number + (counts[-2] if len(counts) > 2 else 0))
            number = shift = 0
    return counts


def match_names(names: Iterable[str], paths: Iterable[str]) -> dict[str, list[str]]:
    """For each name in a COCO file, the images that share the most of its path, from the end."""
    by_file = defaultdict(list)
    for path in paths:
        by_file[_parts(path)[0]].append(path)
    matches = {}
    for name in names:
        file, *folders = _parts(unquote(name))
        # Label Studio puts eight hex digits before the name of a file that was uploaded to it.
        namesakes = by_file.get(file) or by_file.get(re.sub(r"^[0-9a-f]{8}(-|__)", "", file), [])
        shared = {path: (path == name, _in_common(folders, _parts(path)[1:])) for path in namesakes}
        matches[name] = [path for path, count in shared.items() if count == max(shared.values())]
    return matches


def _parts(path: str) -> list[str]:
    """From the file's name upwards. Label Studio turns spaces into underscores."""
    return re.split(r"[/\\]|\?d=", path.replace(" ", "_"))[::-1]


def _in_common(one: Sequence[str], other: Sequence[str]) -> int:
    same = [first == second for first, second in zip(one, other, strict=False)]
    return [*same, False].index(False)
