"""The pictures of a record's results: those that its job drew, and the photos that its check saw."""

import io

import PIL.Image
from sqlalchemy.orm import Session

from conceptloop.app import storage
from conceptloop.app.errors import NotFound
from conceptloop.app.projects import pictures
from conceptloop.app.projects.records import Image
from conceptloop.app.runs.judging import once_finished
from conceptloop.app.runs.records import Judged, picture_key

TILE = 256  # pixels on the longer side


def photo_name(image_id: int) -> str:
    return f"photo-{image_id}.jpg"


def picture(db: Session, record: Judged, name: str) -> bytes:
    gallery = once_finished(record, record.gallery)
    if name in gallery.names:
        return storage.get(picture_key(record.project, gallery.folder, name))
    image_id = next((seen.image_id for seen in record.seen or () if photo_name(seen.image_id) == name), None)
    if image_id is None:
        raise NotFound(f"This {record.KIND} has no such picture.")
    tile = PIL.Image.fromarray(pictures.picture(record.project, db.get_one(Image, image_id)))
    tile.thumbnail((TILE, TILE))
    return jpeg(tile)


def jpeg(tile: PIL.Image.Image) -> bytes:
    file = io.BytesIO()
    tile.save(file, "JPEG", quality=88, subsampling=0)
    return file.getvalue()
