"""The web application, put together from the feature folders."""

import asyncio
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from conceptloop.app.error_pages import Problem, error_response
from conceptloop.app.guard import SMALL_BODY, Guard
from conceptloop.app.layout import STATIC, feature_modules

# Requests that hold a transaction at once. Were there more than the 40 threads, all threads could be
# waiting for a lock whose holder needs one more thread to finish.
TURNS = 20


def create_app() -> FastAPI:
    app = FastAPI(
        title="Conceptloop",
        version=version("conceptloop"),
        description="Everything that the pages do. Send an API token as `Authorization: Bearer TOKEN`.",
        openapi_url=None,  # app/reference serves it, to those who are signed in
    )
    app.state.turns = asyncio.Semaphore(TURNS)
    app.add_middleware(Guard)  # it also answers every error but these two, which FastAPI catches first
    for kind in (HTTPException, RequestValidationError):
        app.add_exception_handler(kind, error_response)
    app.mount("/static", StaticFiles(directory=STATIC))
    refusals: dict = {"4XX": {"model": Problem, "description": "Refused; `detail` says why"}}
    for module in feature_modules("api"):
        app.include_router(module.router, responses=refusals, max_body_size=SMALL_BODY)
    for module in feature_modules("pages"):
        app.include_router(module.router, include_in_schema=False, max_body_size=SMALL_BODY)
    return app
