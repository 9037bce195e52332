"""The limits on an import, as the settings give them."""

from conceptloop.app.settings import settings
from conceptloop.images.limits import Limits


def limits() -> Limits:
    given = settings()
    return Limits(
        unpacked_bytes=round(given.max_unpacked_gb * 10**9),
        files=given.max_files,
        pixels=round(given.max_megapixels * 10**6),
        classes=given.max_classes,
    )


def upload_limit() -> int:
    return round(settings().max_upload_gb * 10**9)
