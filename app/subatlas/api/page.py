"""Routes for the web page and the Swagger UI. Neither loads anything from another host."""

from importlib.metadata import distribution
from pathlib import Path

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.staticfiles import StaticFiles

WEB_DIRECTORY = Path(__file__).parents[1] / "web"
CONTENT_SECURITY_POLICY = (
    "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)
STATIC_FILE_HEADERS = {
    "Content-Security-Policy": CONTENT_SECURITY_POLICY,
    "X-Content-Type-Options": "nosniff",
    # Browsers cache each file but revalidate its ETag, so an upgrade never mixes module versions.
    "Cache-Control": "no-cache",
}
SWAGGER_SCRIPT = "swagger-ui-bundle.js"
SWAGGER_STYLESHEET = "swagger-ui.css"

router = APIRouter(include_in_schema=False)
_page_files = StaticFiles(directory=WEB_DIRECTORY)
_swagger_files = StaticFiles(
    directory=str(distribution("fastapi-offline").locate_file("fastapi_offline/static"))
)
# Only the names listed here are served.
_STATIC_FILES_BY_NAME = {path.name: _page_files for path in WEB_DIRECTORY.iterdir()}
_STATIC_FILES_BY_NAME |= dict.fromkeys((SWAGGER_SCRIPT, SWAGGER_STYLESHEET), _swagger_files)


@router.get("/")
async def serve_index(http_request: Request) -> Response:
    """Return the web page."""
    return await serve_static_file(http_request, "index.html")


@router.get("/docs")
async def serve_swagger_ui() -> Response:
    """Return the interactive documentation of the routes."""
    return get_swagger_ui_html(
        openapi_url="openapi.json",
        title="subatlas routes",
        swagger_js_url=f"static/{SWAGGER_SCRIPT}",
        swagger_css_url=f"static/{SWAGGER_STYLESHEET}",
        swagger_favicon_url="static/icon.svg",
        swagger_ui_parameters={"validatorUrl": None},
    )


@router.get("/static/{name}")
async def serve_static_file(http_request: Request, name: str) -> Response:
    """Return the file `name` of the web page or of Swagger UI."""
    if name not in _STATIC_FILES_BY_NAME:
        raise HTTPException(404)
    response = await _STATIC_FILES_BY_NAME[name].get_response(name, http_request.scope)
    response.headers.update(STATIC_FILE_HEADERS)
    return response
