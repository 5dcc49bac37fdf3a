"""What browsers have brought, kept on disk so that it outlives a reload.

A file is found by its browser and its contents, so a link alone reaches nothing, and two files of
one name stay apart. It lasts while a tab uses it, and then within the limits on bytes and time.
"""

import functools
import hashlib
import tempfile
import threading
import time
import uuid
import weakref
from collections.abc import Callable
from pathlib import Path

from cachetools import TTLCache

from passlens.core.support.errors import LimitError, PasslensError
from passlens.core.support.limits import current_limits
from passlens.core.support.text import format_bytes

DIGEST_LENGTH = 16
_LEAST_BYTES = 4096  # that a file takes on disk
_SWEEP_SECONDS = 60


class Upload:
    """Its file is deleted once nothing refers to it."""

    def __init__(self, path: Path, digest: str, size: int) -> None:
        self.path, self.digest, self.size = path, digest, size
        weakref.finalize(self, path.unlink, missing_ok=True)


class Uploads:
    def __init__(
        self, most_bytes: int, seconds: float, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._recent: TTLCache[tuple[str, str], Upload] = TTLCache(
            most_bytes, seconds, clock, getsizeof=lambda upload: upload.size
        )
        self._alive: weakref.WeakValueDictionary[tuple[str, str], Upload]
        self._alive = weakref.WeakValueDictionary()
        self._lock = threading.Lock()

    @functools.cached_property
    def _folder(self) -> tempfile.TemporaryDirectory[str]:
        """Only this user can read it, and it goes when the server stops."""
        return tempfile.TemporaryDirectory(prefix="passlens-uploads-", ignore_cleanup_errors=True)

    def keep(self, browser: str, contents: bytes) -> Upload:
        digest = hashlib.sha256(contents).hexdigest()[:DIGEST_LENGTH]
        if known := self.find(browser, digest):
            return known
        size = max(len(contents), _LEAST_BYTES)
        self._make_room(size)
        try:
            upload = Upload(Path(self._folder.name, uuid.uuid4().hex), digest, size)
            upload.path.parent.mkdir(0o700, exist_ok=True)  # systems clear out old temporary files
            upload.path.write_bytes(contents)
        except OSError as error:
            raise PasslensError(f"The server cannot keep the upload: {error.strerror}.") from error
        with self._lock:
            self._recent[browser, digest] = self._alive[browser, digest] = upload
        return upload

    def find(self, browser: str, digest: str) -> Upload | None:
        """This counts as a use."""
        with self._lock:
            upload = self._alive.get((browser, digest))
            if upload is None or not upload.path.exists():
                return None
            self._recent[browser, digest] = upload
            return upload

    def expire(self) -> None:
        with self._lock:
            self._recent.expire()

    def _make_room(self, size: int) -> None:
        """Files that open tabs use count too, and are never taken from them."""
        most = int(self._recent.maxsize)
        with self._lock:
            while sum(upload.size for upload in self._alive.values()) + size > most:
                if size > most or not self._recent:
                    raise LimitError(
                        f"The server keeps {format_bytes(most)} of uploads, and has no room for "
                        f"{format_bytes(size)} more (PASSLENS_UPLOAD_BYTES)."
                    )
                self._recent.popitem()


@functools.cache
def server_uploads() -> Uploads:
    limits = current_limits()
    uploads = Uploads(limits.upload_bytes, limits.upload_seconds)

    def sweep() -> None:
        while True:
            time.sleep(min(_SWEEP_SECONDS, limits.upload_seconds))
            uploads.expire()

    threading.Thread(target=sweep, daemon=True).start()
    return uploads
