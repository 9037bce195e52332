"""Rendered here, because Swagger UI needs a CDN or megabytes of script, and a looser security policy."""

from collections import defaultdict

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from conceptloop.app.accounts.access import CurrentUser
from conceptloop.app.web import render

router = APIRouter()


@router.get("/openapi.json")
def openapi(request: Request, _: CurrentUser) -> Response:
    return JSONResponse(request.app.openapi())


@router.get("/docs")
def docs(request: Request, _: CurrentUser) -> Response:
    description = request.app.openapi()
    groups = defaultdict(list)
    for path, operations in description["paths"].items():
        for method, operation in operations.items():
            group = operation.get("tags", ["Other"])[0].capitalize()
            groups[group].append(operation | {"path": path, "method": method.upper()})
    shapes = description["components"]["schemas"]
    return render(request, "reference/api.html", groups=groups, shapes=shapes)
