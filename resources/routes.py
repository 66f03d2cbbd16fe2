"""Sends one alert to a webhook or a file. A webhook's address is a secret, so no error repeats it."""

import json
import urllib.request
from collections.abc import Mapping
from http.client import HTTPException
from urllib.error import HTTPError, URLError

from resources.locations import Location

TIMEOUT_SECONDS = 5


class RouteError(Exception):
    """The alert did not arrive."""


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would follow with a GET and no body, and the alert would count as delivered."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


def post(url: str, text: str, facts: Mapping[str, object]) -> None:
    """Slack shows `text` and ignores the facts. It must not take a file's name for formatting."""
    escaped = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    body = json.dumps({"text": escaped, "mrkdwn": False, **facts}).encode()
    try:
        request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
        urllib.request.build_opener(_NoRedirects).open(request, timeout=TIMEOUT_SECONDS).close()
    except HTTPError as error:
        error.close()
        raise RouteError(f"the webhook answered {error.code}") from None
    except (OSError, HTTPException, ValueError) as error:
        cause = error.reason if isinstance(error, URLError) else error
        raise RouteError(f"the webhook could not be reached ({type(cause).__name__})") from None


def append(file: Location, text: str, facts: Mapping[str, object]) -> None:
    line = json.dumps({"text": text, **facts}) + "\n"
    try:
        file.append(line.encode())
    except OSError as error:
        raise RouteError(f"the file could not be written ({error.strerror})") from None
