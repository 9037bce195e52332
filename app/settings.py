"""Every setting, read from CONCEPTLOOP_* variables. docs/settings.md describes them."""

from functools import cache
from pathlib import Path
from typing import Annotated, Literal

from platformdirs import user_data_path
from pydantic import AfterValidator, Field, HttpUrl, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from conceptloop.errors import Refusal


def _origin(url: str) -> str:
    parsed = HttpUrl(url)
    if parsed.path != "/" or parsed.query or parsed.username:
        raise ValueError("give only the scheme, host and port, such as https://conceptloop.example.org")
    return str(parsed).rstrip("/")


def _database_url(url: str) -> str:
    scheme, _, rest = url.partition("://")
    if scheme not in ("postgres", "postgresql", "postgresql+psycopg"):
        raise ValueError("it must start with postgresql://; leave it unset for SQLite")
    return f"postgresql+psycopg://{rest}"


def _storage_url(url: str) -> str:
    if "://" in url and not url.startswith("s3://"):
        raise ValueError("it must be the path of a folder, or start with s3://")
    return url


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="CONCEPTLOOP_", env_ignore_empty=True, frozen=True)

    home: Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())] = Field(
        default_factory=lambda: user_data_path("conceptloop")
    )
    database_url: Annotated[str, AfterValidator(_database_url)] | None = Field(None, repr=False)
    storage: Annotated[str, AfterValidator(_storage_url)] | None = None
    public_url: Annotated[str, AfterValidator(_origin)] | None = None
    device: str = "auto"
    cache_gb: float = Field(20, gt=0)
    takeover_seconds: float = Field(30, ge=3)
    session_days: float = Field(30, gt=0, le=3650)
    pretrained: Path | None = None
    general_weights: Path | None = None
    max_upload_gb: float = Field(100, gt=0)
    max_unpacked_gb: float = Field(500, gt=0)
    max_files: int = Field(1_000_000, gt=0)
    max_megapixels: float = Field(150, gt=0)
    max_classes: int = Field(1000, ge=2)
    log_level: Literal["debug", "info", "warning", "error"] | None = None

    @property
    def sqlite_file(self) -> Path:
        return self.home / "conceptloop.db"


@cache
def settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        problem = error.errors()[0]  # its input is left out: a URL may hold a password
        name = f"CONCEPTLOOP_{problem['loc'][0]}".upper()
        raise Refusal(f"{name} is not valid: {problem['msg'].removeprefix('Value error, ')}.") from None
