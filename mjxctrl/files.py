"""Writes a file so that a kill or a full disk leaves the old one or the new one."""

import contextlib
import errno
import os
from collections.abc import Iterator
from pathlib import Path

from mjxctrl.errors import StorageError

_FIXES = dict.fromkeys([errno.ENOSPC, errno.EDQUOT, errno.EFBIG], "Free some space")
_FIXES |= dict.fromkeys([errno.EACCES, errno.EPERM, errno.EROFS], "Make its folder writable")


def replace(path: Path, content: bytes) -> None:
    with writing(path):
        if path.exists() and not path.is_file():  # A device or a pipe must stay one.
            path.write_bytes(content)
            return
        target = path.resolve()
        draft = target.with_name(f".draft{os.getpid()}")
        try:
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Gives the system's errors a message that names the file and the fix."""
    try:
        yield
    except StorageError:
        raise
    except OSError as error:
        fix = _FIXES.get(error.errno or 0, "Check its folder")
        raise StorageError(f"Cannot write {path} ({error.strerror or error}). {fix}.") from error
