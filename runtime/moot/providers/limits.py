"""Recognise a usage limit in an error message, and read when it resets.

Subscriptions report their limits only in prose, such as `resets 4:50am (Europe/Rome)`,
`try again in 3 hours 2 minutes` or `Your quota will reset after 11h11m4s`.
"""

import re
from contextlib import suppress
from datetime import datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

# How long to leave a usage limit alone when its message names no reset.
UNSTATED_RESET_SECONDS = 900.0
# A limit may be lifted late. A reset that is only this far in the past does not mean the same time tomorrow.
_LATE_RESET = timedelta(hours=1)

USAGE_LIMIT = (
    r"(?<!not your )(usage|session|weekly|daily|\d-hour|opus|sonnet)[ _]limit|hit your limit"
    r"|exhausted your (daily quota|capacity)|your daily \S* ?quota|out of extra usage"
)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_UNIT_SECONDS = {"d": 86_400, "h": 3_600, "m": 60, "s": 1}
_RESETS = r"(?:resets?|try again|regain access)"
_AMOUNT = r"(\d{1,6}(?:\.\d+)?) ?(d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)(?![a-z])"
_TIMESTAMP = r'(?:limit reached\||"resets_?at": ?)(\d{10})\b'
_DELAY = rf"{_RESETS} (?:in|after) ((?:{_AMOUNT}(?:,? (?:and )?)?)+)"
_CLOCK_TIME = (
    rf"{_RESETS} (?:at |on )?"
    rf"(?:(?P<month>{'|'.join(_MONTHS)})[a-z]* (?P<day>\d\d?)(?:st|nd|rd|th)?,? "
    r"(?:(?P<year>\d{4}),? )?(?:at )?)?"
    r"(?P<hour>\d\d?)(?=:\d\d| ?[ap]m)(?::(?P<minute>\d\d))? ?(?P<half>[ap]m)?"
    r"(?: \(?(?P<zone>UTC|[a-z]+/[\w/+-]+))?"
)


def is_usage_limit(message: str) -> bool:
    return re.search(USAGE_LIMIT, message, re.IGNORECASE) is not None


def seconds_until_reset(message: str, now: datetime | None = None) -> float | None:
    """Return the wait that a message states, if it states one. A time without a zone is local."""
    now = now or datetime.now().astimezone()
    if found := re.search(_TIMESTAMP, message, re.IGNORECASE):
        return max(0.0, int(found[1]) - now.timestamp())
    if found := re.search(_DELAY, message, re.IGNORECASE):
        amounts = re.findall(_AMOUNT, found[1].lower())
        return sum(float(amount) * _UNIT_SECONDS[unit[0]] for amount, unit in amounts)
    if found := re.search(_CLOCK_TIME, message, re.IGNORECASE):
        with suppress(ValueError, OverflowError):  # A date or time that does not exist.
            return max(0.0, _moment(found, now).timestamp() - now.timestamp())
    return None


def usage_limit_wait(message: str) -> float:
    stated = seconds_until_reset(message)
    return UNSTATED_RESET_SECONDS if stated is None else stated


def _moment(found: re.Match[str], now: datetime) -> datetime:
    hour, half = int(found["hour"]), (found["half"] or "").lower()
    if half:
        hour = hour % 12 + (12 if half == "pm" else 0)
    now = now.astimezone(_zone(found["zone"]) or now.tzinfo)
    moment = now.replace(hour=hour, minute=int(found["minute"] or 0), second=0, microsecond=0)
    if not found["month"]:
        days = (moment + timedelta(days=days) for days in (-1, 0, 1))
        return next(each for each in days if each > now - _LATE_RESET)
    month = _MONTHS.index(found["month"].lower()) + 1
    year = int(found["year"] or now.year + (month < now.month - 1))
    return moment.replace(year=year, month=month, day=int(found["day"]))


def _zone(name: str | None) -> tzinfo | None:
    with suppress(LookupError, ValueError, OSError):
        return ZoneInfo(name) if name else None
    return None
