"""Who may ask the model server, and how often."""

import hmac
from collections.abc import Sequence
from time import monotonic

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection

from brainyard.web.guard import is_foreign, names_loopback

_MAX_ADDRESSES = 100_000


class Access:
    """Admits clients with the token, or if there is none, local programs and the web pages of `origins`."""

    def __init__(self, token: str | None, origins: Sequence[str], max_rate: float) -> None:
        self._token, self.origins, self._rate = token and token.encode(), origins, max_rate
        self.has_token = bool(token)
        self._buckets: dict[str, tuple[float, float]] = {}  # by address: requests left, and since when

    def admit(self, connection: HTTPConnection) -> None:
        headers = connection.headers
        if self._token:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer":  # a browser's WebSocket cannot send the header
                given = connection.query_params.get("token", "") if connection.url.scheme == "ws" else ""
            if not hmac.compare_digest(given.strip().encode(), self._token):
                raise HTTPException(401, "Send the server's token, as 'Authorization: Bearer TOKEN'.")
        elif is_foreign(connection.scope) and not (
            names_loopback(headers.get("host", "")) and headers.get("origin") in self.origins
        ):
            raise HTTPException(403, "Ask at localhost. A web page needs the server's --allow-origin.")

    def count(self, connection: HTTPConnection) -> None:
        """Counts a request against its address's rate. A second's requests may come at once."""
        address = connection.client.host if connection.client else ""
        now, most = monotonic(), max(1, self._rate)
        if len(self._buckets) >= _MAX_ADDRESSES:
            self._buckets.clear()
        left, then = self._buckets.get(address, (most, now))
        if (left := min(most, left + (now - then) * self._rate)) < 1:
            raise HTTPException(429, f"An address may send {self._rate:g} requests a second (--max-rate).")
        self._buckets[address] = left - 1, now
