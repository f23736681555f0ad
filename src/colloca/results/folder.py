"""A run folder on disk: one writer at a time, files that are whole or absent, and nothing replaced unasked."""

import contextlib
import io
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from colloca.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SOFTWARE = "Colloca"  # marks a picture that may be drawn again without asking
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


def check_is_free(path: Path, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse a path that holds something. With `overwrite`, refuse it only if it is one of a command's `inputs`."""
    if not path.exists():
        return
    if any(each.exists() and path.samefile(each) for each in inputs):
        raise InputError(f"'{path}' is a file that this command reads. Choose another name.")
    if not overwrite:
        raise InputError(f"'{path}' already exists. Choose another name, or replace it with --overwrite.")


@contextlib.contextmanager
def staged(*paths: Path) -> Iterator[list[Path]]:
    """Hidden files to write to, which replace `paths` once they are all complete.

    After a crash, a power cut or a full disk, each path holds the old file or the new one.
    """
    targets = [path.resolve() for path in paths]  # a link stays a link
    for path, target in zip(paths, targets):
        if target.exists() and not target.is_file():
            raise InputError(f"cannot write '{path}': it is not a plain file. Choose another name.")
    partials = [target.with_name(f".{target.name}.partial") for target in targets]
    try:
        yield partials
        for partial in partials:
            with partial.open("r+b") as file:
                os.fsync(file.fileno())
        for partial, target in zip(partials, targets):
            partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(paths[-1])) from None
    finally:
        for partial in partials:
            with contextlib.suppress(OSError):
                partial.unlink()


def write_whole(path: Path, content: bytes) -> None:
    with staged(path) as (partial,):
        partial.write_bytes(content)


def png(figure: "Figure") -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", metadata={"Software": SOFTWARE})
    return buffer.getvalue()


def is_own_picture(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return f"Software\0{SOFTWARE}".encode() in file.read(200)
