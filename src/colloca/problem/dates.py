"""A logger's dates and times, as seconds from the first of them."""

import re
from collections.abc import Sequence
from datetime import datetime

import numpy as np

from colloca.arrays import Floats
from colloca.problem.numerals import BadCell

_DATE = r"\d{1,4}([-/.])\d{1,2}\2\d{1,4}|\d{1,2}[-/ ][A-Za-z]{3,9}[-/ ]\d{2,4}|[A-Za-z]{3,9} \d{1,2},? \d{4}"
_STAMP = re.compile(
    rf"(?P<date>{_DATE})?(?:[T_]|,? +)?"
    r"(?:(?P<hour>\d{1,3}):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:[.,]\d+)?))? ?(?P<half>[AaPp][Mm])?"
    r" ?(?P<zone>Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?)?"
)
# The orders in which a date may be meant, once its parts are joined by spaces. With points, the day is first.
_NAMED = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%d %b %y", "%b %d %Y", "%B %d %Y")
_DAY_FIRST = ("%d %m %Y", "%d %m %y")
_OTHERS = ("%m %d %Y", "%m %d %y", "%y %m %d")
_HOUR, _DAY = 3600, 86_400
_FORM = "Write dates and times as 2024-02-01 14:30:00, or give seconds."


def is_stamp(cell: str) -> bool:
    return len(cell) < 50 and cell[-1:] not in "T_, " and bool(_STAMP.fullmatch(cell))


def seconds(cells: Sequence[str]) -> Floats:
    """A spelling that could mean two different series is refused. Times without a zone are taken as they stand."""
    stamps: list[re.Match[str]] = []
    for place, cell in enumerate(cells):
        stamp = _STAMP.fullmatch(cell) if is_stamp(cell) else None
        if stamp is None or (stamps and _form(stamp) != _form(stamps[0])):
            raise BadCell(place, f"is not a date or a time like the column's first. {_FORM}")
        stamps.append(stamp)
    clock = np.array([_clock(stamp) for stamp in stamps])
    if stamps[0]["date"]:
        return _DAY * _days([stamp["date"] for stamp in stamps]) + (clock - clock[0])
    for place, stamp in enumerate(stamps):
        if not (stamp["second"] or stamp["half"]):
            raise BadCell(place, "could be hours and minutes, or minutes and seconds. Write it as 14:30:00.")
    if 0 < clock[0] < _HOUR and not stamps[0]["half"]:
        raise BadCell(0, f"could be a time of day, or the time since a start. {_FORM}")
    if (back := np.flatnonzero(np.diff(clock) < 0)).size:
        raise BadCell(back[0] + 1, f"is earlier than the row before, and has no date. {_FORM}")
    return clock - clock[0]


def _form(stamp: re.Match[str]) -> tuple[bool, bool]:
    return bool(stamp["date"]), bool(stamp["zone"])


def _clock(stamp: re.Match[str]) -> float:
    """Seconds since midnight, in UTC if the zone is given."""
    hour = int(stamp["hour"] or 0)
    if stamp["half"]:
        hour = hour % 12 + (12 if stamp["half"].lower() == "pm" else 0)
    local = _HOUR * hour + 60 * int(stamp["minute"] or 0) + float((stamp["second"] or "0").replace(",", "."))
    zone = (stamp["zone"] or "Z").replace(":", "")
    if zone[0] not in "+-":
        return local
    offset = _HOUR * int(zone[1:3]) + 60 * int(zone[3:] or 0)
    return local - offset if zone[0] == "+" else local + offset


def _days(dates: list[str]) -> Floats:
    """Since the first date, by every order of day, month and year that fits all of them."""
    series = []
    farthest = dates[0]  # of the dates at which an order stopped fitting
    for order in (*_NAMED, *_DAY_FIRST, *(() if "." in dates[0] else _OTHERS)):
        ordinals = {}
        try:
            for date in dict.fromkeys(dates):
                ordinals[date] = datetime.strptime(re.sub(r"\W+", " ", date), order).toordinal()
        except ValueError:
            farthest = max(farthest, date, key=dates.index)
            continue
        series.append(np.array([ordinals[date] - ordinals[dates[0]] for date in dates], float))
    if not series:
        raise BadCell(dates.index(farthest), f"is not a date in the same form as the others. {_FORM}")
    if (differ := np.flatnonzero(np.ptp(series, axis=0))).size:
        raise BadCell(differ[0], f"could have the day first or the month first. {_FORM}")
    return series[0]
