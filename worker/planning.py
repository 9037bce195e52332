"""The first step of every import: the plan, and whether the work goes on from it."""

import base64
import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from conceptloop.app.errors import Refusal
from conceptloop.app.projects.limits import limits
from conceptloop.app.projects.planning import read_files
from conceptloop.app.projects.records import Import, Project
from conceptloop.images.decode import decode, value_range
from conceptloop.images.entries import Listing
from conceptloop.images.kinds import Unreadable
from conceptloop.images.plan import Plan
from conceptloop.images.sources import File
from conceptloop.worker import importing
from conceptloop.worker.context import JobContext

_CLASSES_SHOWN = 12
_PREVIEW_BYTES = 40 * 10**6  # of photos, that are decoded beyond one for each class
_SIDE = 192


@contextmanager
def planned(job: JobContext, record: Import, project: Project) -> Iterator[Listing | None]:
    """Stores the plan. None if the import stops there, and the job is finished."""
    order = record.order
    job.progress(0, "Listing the files")
    with read_files(order, project, importing.open_files) as (plan, listing):
        stops = order.pause == "always" or (order.pause == "in doubt" and bool(plan.problem or plan.left_out))
        previews = _previews(plan, listing) if stops or order.extract else None  # a command shows none
        with job.finish() if stops else job.transaction() as db:
            stored = db.get_one(Import, record.id)
            stored.plan, stored.previews = plan, previews
            job.result = {"import_id": record.id}
        if plan.problem and not stops:
            raise Refusal(plan.problem)
        yield None if stops else listing


def _previews(plan: Plan, listing: Listing) -> dict[str, str]:
    files = {entry.file.path: entry.file for entry in listing.entries}
    turns = sorted((turn, path) for paths in plan.samples[:_CLASSES_SHOWN] for turn, path in enumerate(paths))
    previews, read = {}, 0
    for turn, path in turns:
        read += files[path].size
        if turn == 0 or read < _PREVIEW_BYTES:
            with suppress(Unreadable):  # the report will name it
                previews[path] = _preview(files[path])
    return previews


def _preview(file: File) -> str:
    """An image deeper than 8 bits is shown on its own scale, since that of the whole set is not known yet."""
    data, pixels = file.read(), limits().pixels

    def window() -> tuple[float, float]:
        low, high = value_range(data, max_pixels=pixels) or (0, 0)
        return low, max(high, low + 1e-6)

    image = decode(data, window=window, max_pixels=pixels).image
    image.thumbnail((_SIDE, _SIDE))
    jpeg = io.BytesIO()
    image.save(jpeg, "JPEG", icc_profile=None, comment="")
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
