"""Sends one JSON message to a web address or a file. The address may be a secret, so no error repeats it."""

import json
import urllib.request
from collections.abc import Mapping
from http.client import HTTPException
from urllib.error import HTTPError, URLError

from resources.locations import Location

TIMEOUT_SECONDS = 5


class RouteError(Exception):
    """The message did not arrive. `status` is that of the HTTP answer, if there was one."""

    def __init__(self, cause: str, status: int | None = None) -> None:
        super().__init__(cause)
        self.status = status


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would follow with a GET and no body, and the message would count as delivered."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


def post(url: str, message: Mapping[str, object], *, token: str = "", timeout: int = TIMEOUT_SECONDS) -> None:
    """Only a 2xx answer counts. The error's text is a clause that lacks its subject: `answered 500`."""
    headers = {"Content-Type": "application/json"}
    if token:
        headers["Authorization"] = f"Bearer {token}"
    try:
        request = urllib.request.Request(url, json.dumps(message).encode(), headers)
        urllib.request.build_opener(_NoRedirects).open(request, timeout=timeout).close()
    except HTTPError as error:
        error.close()
        raise RouteError(f"answered {error.code}", error.code) from None
    except (OSError, HTTPException, ValueError) as error:
        cause = error.reason if isinstance(error, URLError) else error
        raise RouteError(f"could not be reached ({type(cause).__name__})") from None


def append(file: Location, message: Mapping[str, object]) -> None:
    line = json.dumps(message) + "\n"
    try:
        file.append(line.encode())
    except OSError as error:
        raise RouteError(f"could not be written ({error.strerror})") from None
