"""This module provides the Swagger UI page. All of the page's assets come from this server."""

import re
from base64 import b64encode
from functools import cache
from hashlib import sha256
from pathlib import Path

from fastapi.openapi.docs import get_swagger_ui_html

from app.http.assets import packaged

_SWAGGER = ("swagger-ui-bundle.js", "swagger-ui.css", "favicon-32x32.png")


@cache
def files() -> dict[str, Path]:
    folder = packaged("fastapi-swagger", "fastapi_swagger/resources")
    own = Path(__file__).with_name("authorize.js")
    return {name: folder / name for name in _SWAGGER} | {own.name: own}


@cache
def page() -> tuple[bytes, str]:
    """Return the page and its Content-Security-Policy."""
    response = get_swagger_ui_html(
        title="Lodestore",
        openapi_url="/openapi.json",
        swagger_js_url="/docs/swagger-ui-bundle.js",
        swagger_css_url="/docs/swagger-ui.css",
        swagger_favicon_url="/docs/favicon-32x32.png",
        swagger_ui_parameters={
            "validatorUrl": None,
            "tryItOutEnabled": True,
            "displayRequestDuration": True,
        },
    )
    html = bytes(response.body)
    (script,) = re.findall(rb"<script>(.*?)</script>", html, re.DOTALL)
    # The page holds the user's access key, so it may run no foreign script and may not be framed.
    policy = (
        f"default-src 'self'; script-src 'self' 'sha256-{b64encode(sha256(script).digest()).decode()}'; "
        "style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; frame-ancestors 'none'"
    )
    return html.replace(b"</body>", b'<script src="/docs/authorize.js"></script></body>'), policy
