"""What the pages' servers answer with."""

import json

from starlette.responses import Response


def as_json(body: object, status: int = 200) -> Response:
    """In ASCII, since a post may hold half an emoji, which UTF-8 cannot."""
    return Response(json.dumps(body), status, media_type="application/json")
