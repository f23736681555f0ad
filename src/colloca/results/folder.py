"""A run folder on disk: one writer at a time, files that are whole or absent, and nothing replaced unasked."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from colloca.errors import InputError

REPORT, SOLUTION, PICTURE, PAGE = "report.json", "solution.safetensors", "solution.png", "report.html"


@contextlib.contextmanager
def claimed(folder: Path, overwrite: bool) -> Iterator[None]:
    """Make the folder, and keep other writers out. The system lifts the lock however this process ends."""
    import filelock

    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(
            f"cannot write to '{folder}': '{existing}' is not a folder that you may write in. Choose another."
        )
    clashes = [name for name in (REPORT, PICTURE, PAGE) if (folder / name).exists()]
    if clashes and not (folder / SOLUTION).exists():
        raise InputError(f"'{folder}' has a {clashes[0]} that is not from a Colloca run. Choose another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        (lock := filelock.FileLock(folder / ".lock")).acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"another solve is writing to '{folder}'. Wait for it, or choose another folder.") from None
    try:
        if (folder / SOLUTION).exists() and not overwrite:
            raise InputError(
                f"'{folder}' already holds a run. Choose another folder, go on with 'colloca resume', or replace it "
                "with --overwrite (in Python, overwrite=True)."
            )
        yield
    finally:
        lock.release()
        if existing != folder and not (folder / SOLUTION).exists():  # nothing came of it
            with contextlib.suppress(OSError):
                (folder / ".lock").unlink(missing_ok=True)
                folder.rmdir()


def write_whole(path: Path, content: bytes) -> None:
    """After a crash, a power cut or a full disk, the file is the old one or the new one."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
