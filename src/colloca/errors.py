"""The errors for anything that the user can put right."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """The input is wrong. The message names the place, the cause and the fix."""


class PeerLost(RuntimeError):
    """Another process of a shared solve has stopped, or no longer agrees with this one."""


@contextmanager
def located(place: str) -> Iterator[None]:
    """Put `place` in front of any input error raised inside."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or all of them when none is near."""
    by_case = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(word.lower(), by_case, n=1, cutoff=0.7)
    return f"Did you mean '{by_case[nearest[0]]}'?" if nearest else f"Choose from: {', '.join(by_case.values())}."
