"""One HTTP request and its reply, made with aiohttp on fsspec's event loop."""

import os
import re
import sys
import time
from collections.abc import Callable, Coroutine, Mapping
from functools import cache
from typing import Any, NoReturn, TypeVar

from feedline.core.files._failures import (
    CutOffError,
    RemoteMissingError,
    RemotePermissionError,
    TransientError,
    UnreachableError,
    describe,
    fail,
)
from feedline.core.files._urls import escaped, redacted

T = TypeVar("T")

_CONNECT_SECONDS, _SILENCE_SECONDS = 30, 60
_TRANSIENT_STATUSES = {408, 425, 429, 500, 502, 503, 504, 509, 520, 521, 522, 523, 524, 529}
_FIRST_READ_BYTES = 1 << 18

# A forked child shares its parent's sockets and their poller. If it collected a reply that it
# inherited, aiohttp would close that for the parent too. This keeps replies until they are closed.
_open_replies: set["Reply"] = set()


class Reply:
    """The reply to a GET request, with its body as the server sent it.

    Args:
        url: The address, which is sent as it is written.
        options: Those of fsspec's `HTTPFileSystem`.
        offset: The first byte that is wanted. `start` tells which one the server begins with.
        stop: Where the wanted bytes end, if that is before the end of the file.
    """

    def __init__(
        self, url: str, options: Mapping[str, Any], offset: int = 0, stop: int | None = None
    ):
        import fsspec

        settings = fsspec.filesystem("http", **options)
        self._name, self._pid, self._loop = redacted(url), os.getpid(), settings.loop
        self._session: Any = None
        self._response: Any = None
        self._body = b""
        _open_replies.add(self)
        try:
            self._run(self._request, url, settings, offset, stop)
            self._read_headers(offset)
        except BaseException:
            self.close()
            raise

    async def _request(self, url: str, settings: Any, offset: int, stop: int | None) -> None:
        import aiohttp

        client_options = {
            # A pass lasts as long as the training takes, so only silence is limited.
            "timeout": aiohttp.ClientTimeout(
                total=None, sock_connect=_CONNECT_SECONDS, sock_read=_SILENCE_SECONDS
            ),
            "requote_redirect_url": False,
            "request_class": _escaping_request(),
            "connector_owner": "connector" not in settings.client_kwargs,
            **settings.client_kwargs,
            # Offsets count the bytes as sent, and aiohttp accepts a gzip body that is cut off.
            "auto_decompress": False,
        }
        headers = {"Accept-Encoding": "identity", **dict(settings.kwargs.get("headers") or {})}
        if offset or stop:
            headers["Range"] = f"bytes={offset}-{stop - 1 if stop else ''}"
        self._session = await settings.get_client(**client_options)
        self._response = await self._session.get(
            _as_written(url), **settings.kwargs | {"headers": headers}
        )
        if self._response.status in (200, 206):
            # aiohttp discards what nobody has taken when the connection breaks.
            self._body = await self._receive(_FIRST_READ_BYTES, raises=False)

    def _read_headers(self, offset: int) -> None:
        status, headers = self._response.status, self._response.headers
        reason = f"HTTP status {status}"
        if status in _TRANSIENT_STATUSES:
            raise TransientError(reason, _seconds_until(headers))
        if status in (404, 410):
            fail(self._name, reason, RemoteMissingError)
        if status in (401, 403):
            advice = "Credentials are missing or wrong, or a signed URL has expired."
            fail(self._name, f"{reason}. {advice}", RemotePermissionError)
        if status not in (200, 203, 206) and not (status == 416 and offset):
            fail(self._name, reason)

        self.content_type: str = headers.get("Content-Type", "").lower()
        self.encoding: str = headers.get("Content-Encoding", "").lower().replace("identity", "")
        self.etag: str | None = headers.get("ETag")
        self.modified: str | None = headers.get("Last-Modified")
        self.has_ranges = status == 206 or headers.get("Accept-Ranges") == "bytes"
        self.is_past_end = status == 416
        length: int | None = self._response.content_length
        self.marks_its_end = length is not None or "chunked" in headers.get("Transfer-Encoding", "")
        """Whether the end of the body differs from a connection that breaks."""
        self.start, self.size = 0, length
        """Where the body begins in the file, and the size of the whole file if it is known."""
        if status == 206:
            found = re.fullmatch(r"bytes (\d+)-\d+/(\d+|\*)", headers.get("Content-Range", ""))
            if not found or int(found[1]) != offset:
                fail(self._name, f"the server sent another part than that from byte {offset:,}")
            self.start, self.size = offset, None if found[2] == "*" else int(found[2])

    def read(self, size: int) -> bytes:
        """Return at most `size` bytes, and none only at the end of the body."""
        if self._pid != os.getpid():
            raise CutOffError("the connection belongs to the parent process")
        if self._body:
            data, self._body = self._body[:size], self._body[size:]
            return data
        return self._run(self._receive, size)

    async def _receive(self, size: int, raises: bool = True) -> bytes:
        data = bytearray()
        try:
            while len(data) < size and (
                more := await self._response.content.read(size - len(data))
            ):
                data += more
        except Exception:
            if raises and not data:  # Otherwise the next read raises it again.
                raise
        return bytes(data)

    def _run(self, function: Callable[..., Coroutine[Any, Any, T]], *arguments: Any) -> T:
        import asyncio

        future = asyncio.run_coroutine_threadsafe(function(*arguments), self._loop)
        try:
            error = future.exception()
        finally:
            future.cancel()  # After Ctrl-C, the request must not go on.
        if error is not None:
            self._raise_for(error)
        return future.result()

    def _raise_for(self, error: BaseException) -> NoReturn:
        import aiohttp

        kind = type(error).__name__
        if isinstance(error, TimeoutError):
            raise TransientError(f"the server did not answer in time ({kind})")
        if self._response is not None:
            raise CutOffError(f"the connection broke ({kind})")
        if isinstance(error, aiohttp.ClientConnectorCertificateError):
            fail(self._name, describe(error))
        if isinstance(error, aiohttp.ClientConnectorError):
            raise UnreachableError(describe(error))
        if isinstance(error, aiohttp.ClientConnectionError | ConnectionError):
            raise TransientError(f"the connection broke ({kind})")
        # The text of the other errors may quote the address in any form.
        if isinstance(error, ValueError):
            fail(self._name, f"the address, a redirect or an option is malformed ({kind})")
        fail(self._name, describe(error) if isinstance(error, TypeError) else kind)

    def close(self) -> None:
        """Hang up, without waiting: the garbage collector may call this on the loop's thread."""
        if self._pid == os.getpid() and not sys.is_finalizing():
            import asyncio

            asyncio.run_coroutine_threadsafe(self._close(), self._loop)

    async def _close(self) -> None:
        if self._response is not None:
            self._response.close()
        if self._session is not None:
            await self._session.close()
        _open_replies.discard(self)


def _as_written(url: str) -> Any:
    """Return the address for aiohttp, which would otherwise respell its path and query."""
    from yarl import URL

    origin, rest = re.split(r"(?<![:/])(?=[/?#]|\Z)", url, maxsplit=1)
    return URL(str(URL(origin)).rstrip("/") + rest, encoded=True)


@cache
def _escaping_request() -> Any:
    """Return a class of request that escapes spaces and the like, after a redirect as well."""
    import aiohttp
    from yarl import URL

    class EscapingRequest(aiohttp.ClientRequest):
        def __init__(self, method: str, url: URL, **options: Any):
            super().__init__(method, URL(escaped(str(url)), encoded=True), **options)

    return EscapingRequest


def _seconds_until(headers: Mapping[str, str]) -> float:
    """Return the wait that Retry-After asks for, as seconds or as a date by the server's clock."""
    from email.utils import mktime_tz, parsedate_tz

    text = headers.get("Retry-After", "").strip()
    if re.fullmatch(r"\d+(\.\d*)?", text):
        return float(text)
    if not (then := parsedate_tz(text)):
        return 0
    now = parsedate_tz(headers.get("Date", ""))
    return max(mktime_tz(then) - (mktime_tz(now) if now else time.time()), 0)


def _forget_event_loop() -> None:
    """A child has no thread that runs its parent's loop, which older fsspec overlooks."""
    if module := sys.modules.get("fsspec.asyn"):
        module.reset_lock()


os.register_at_fork(after_in_child=_forget_event_loop)
