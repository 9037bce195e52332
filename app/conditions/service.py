"""Pools: bringing unlabelled photos, labelling the likeliest, and adding those to the project."""

import io
from collections import Counter
from functools import lru_cache

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session

from conceptloop.app import storage
from conceptloop.app.accounts.records import User
from conceptloop.app.conditions.missing import gaps_now
from conceptloop.app.conditions.records import Pool, PoolPhoto
from conceptloop.app.conditions.schemas import GapOut, PoolLabel, PoolOut, PoolPhotoOut
from conceptloop.app.conditions.sentences import place
from conceptloop.app.database import lock, now
from conceptloop.app.errors import Conflict, NotFound, Refusal
from conceptloop.app.jobs.service import enqueue
from conceptloop.app.projects import service as projects
from conceptloop.app.projects.pictures import originals_key
from conceptloop.app.projects.records import Import, Project
from conceptloop.app.projects.requests import Source
from conceptloop.app.review.records import Concept
from conceptloop.conditions.condition import Condition
from conceptloop.conditions.offers import offers

_AHEAD = 3  # photos that a browser can load before it needs them


def condition_of(concept: Concept) -> Condition:
    condition = concept.finding.condition
    if condition is None or condition.probe:
        raise Refusal("Only a column or a group of photos can lack photos. This concept is neither.")
    return condition


def start_pool(db: Session, user: User, project: Project, concept: Concept, images: Source) -> Pool:
    if not gaps_now(db, project, condition_of(concept)):
        raise Conflict(f"No photos are missing for “{concept.title}”. Reload the page.")
    projects.check_host_access(user, None, images)
    projects.claim(db, user, project, images)
    pool = Pool(project_id=project.id, concept=concept, source=images)
    db.add(pool)
    db.flush()
    pool.job = enqueue(db, "rank_pool", project.id, pool_id=pool.id)
    db.flush()
    return pool


def list_pools(db: Session, project: Project) -> list[Pool]:
    """The newest first."""
    return list(db.scalars(select(Pool).filter_by(project_id=project.id).order_by(Pool.id.desc())))


def find_pool(db: Session, project: Project, pool_id: int) -> Pool:
    pool = db.get(Pool, pool_id)
    if pool is None or pool.project_id != project.id:
        raise NotFound("This project has no such pool of photos.")
    return pool


def find_photo(db: Session, pool: Pool, photo_id: int) -> PoolPhoto:
    photo = db.get(PoolPhoto, photo_id)
    if photo is None or photo.pool_id != pool.id:
        raise NotFound("This pool has no such photo.")
    return photo


def original(photo: PoolPhoto) -> bytes:
    return storage.get_range(originals_key(photo.pack), photo.offset, photo.length)


def label_photo(
    db: Session, user: User, project: Project, pool: Pool, photo_id: int, given: PoolLabel
) -> None:
    lock(db, pool)
    photo, condition = find_photo(db, pool, photo_id), condition_of(pool.concept)
    if given.label is not None and given.label not in range(len(project.classes)):
        raise Refusal(f"The label must be from 0 to {len(project.classes) - 1}.")
    if given.cell is not None and (
        not condition.column or given.cell not in range(len(condition.cell_names))
    ):
        raise Refusal("The cell must be one of a column's values.")
    if photo.handed_over:
        raise Conflict("This photo is in the project already. Its label can be changed among the images.")
    if photo.label is not None and photo.user_id != user.id and given.label != photo.label:
        raise Conflict(f"Somebody else has just labelled this photo “{project.classes[photo.label]}”.")
    photo.label, photo.user_id, photo.answered_at = given.label, user.id, now()
    if given.cell is not None and given.cell != photo.cell:
        photo.cell, photo.guessed = given.cell, False


def add_labelled(db: Session, user: User, project: Project, pool: Pool) -> Import:
    """All that were labelled join, since a usual photo with a checked label does no harm."""
    lock(db, pool)
    if not (waiting := _waiting(_photos(db, pool))):
        raise Conflict("No labelled photo is waiting to be added.")
    record = projects.add_photos(db, user, project, Source(pool=pool.id))
    for photo in waiting:
        photo.joining = record
    return record


def describe(db: Session, user: User, project: Project, pool: Pool) -> PoolOut:
    condition, photos = condition_of(pool.concept), _photos(db, pool)
    missing, waiting = gaps_now(db, project, condition), _waiting(photos)
    found = Counter((photo.label, photo.cell) for photo in waiting)
    empty = {(gap.label, gap.cell) for gap in missing}
    answers = {row: (p.label, p.cell) in empty for row, p in enumerate(photos) if p.answered_at}
    chances = np.array([photo.chance for photo in photos])
    order = (
        offers(chances, _similarity(key), answers).tolist() if (key := pool.similarity_key) else list[int]()
    )
    # Once a cell has its photos, the other cells go first.
    short = {gap.cell for gap in missing if found[gap.label, gap.cell] < gap.wanted}
    ahead = sorted((photos[row] for row in order), key=lambda photo: photo.cell not in short)[:_AHEAD]
    mine = [(p.answered_at, p.id, p) for p in photos if p.user_id == user.id and not p.handed_over]
    return PoolOut(
        id=pool.id,
        concept_id=pool.concept_id,
        job_id=pool.job_id,
        ready=pool.similarity_key is not None,
        column=condition.column,
        cell_names=condition.cell_names,
        read=pool.read,
        left_out=pool.left_out,
        gaps=[
            GapOut(
                label=gap.label,
                cell=gap.cell,
                text=f"“{project.classes[gap.label]}” {place(condition, gap.cell)}",
                wanted=gap.wanted,
                found=found[gap.label, gap.cell],
            )
            for gap in missing
        ],
        offers=[_describe_photo(pool, photo) for photo in ahead],
        last=_describe_photo(pool, max(mine)[2]) if mine else None,
        waiting=len(waiting),
    )


def _photos(db: Session, pool: Pool) -> list[PoolPhoto]:
    return list(db.scalars(select(PoolPhoto).filter_by(pool_id=pool.id).order_by(PoolPhoto.id)))


def _waiting(photos: list[PoolPhoto]) -> list[PoolPhoto]:
    return [photo for photo in photos if photo.label is not None and not photo.handed_over]


def _describe_photo(pool: Pool, photo: PoolPhoto) -> PoolPhotoOut:
    picture = f"/api/projects/{pool.project_id}/pools/{pool.id}/photos/{photo.id}/picture"
    return PoolPhotoOut(
        id=photo.id,
        path=photo.path,
        picture=picture,
        cell=photo.cell,
        guessed=photo.guessed,
        label=photo.label,
    )


@lru_cache(maxsize=8)
def _similarity(key: str) -> np.ndarray:
    return np.load(io.BytesIO(storage.get(key)))
