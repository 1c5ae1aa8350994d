"""Settings that people write as text: each parses itself, and says how to write it when it cannot."""

import re
from datetime import UTC, datetime, time, timedelta
from typing import Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from protocols.messages import Severity


class Value:
    verbatim = False
    """If true, `${NAME}` in it does not read the environment."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self._text == other._text

    def __hash__(self) -> int:
        return hash(self._text)

    @classmethod
    def parse(cls, written: object) -> Self:
        return cls(written.strip() if isinstance(written, str) else "")


class Secret(Value):
    def __init__(self, text: str) -> None:
        if not re.fullmatch(r"[!-~]+", text):
            raise ValueError("a token is printable ASCII with no spaces")
        super().__init__(text)

    def reveal(self) -> str:
        return self._text

    def __str__(self) -> str:
        return "(hidden)"


class Zone(Value):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        try:
            self.info = ZoneInfo(text)
        except ZoneInfoNotFoundError, ValueError, OSError:
            raise ValueError(f"unknown time zone {text!r}; write one like America/Los_Angeles") from None

    @property
    def splits_hours(self) -> bool:
        """In winter or in summer, it is not a whole number of hours from UTC."""
        seasons = (datetime.now(self.info).replace(month=month, day=1) for month in (1, 7))
        return any(at.astimezone(UTC).minute != at.minute for at in seasons)


class TimeOfDay(Value):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        if not (match := re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)(:00)?", text)):
            raise ValueError(f"{text!r} is not a time of day; write one like 07:30 or 22:00")
        self.time = time(int(match[1]), int(match[2]))


class Hours(Value):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        ends = re.split(r"\s*[-\N{EN DASH}]\s*", text)
        if len(ends) != 2:
            raise ValueError("write a range of hours like 22:00-07:00")
        self.start, self.end = (TimeOfDay(end).time for end in ends)
        if self.start == self.end:
            raise ValueError("the hours start and end at the same time")


class QuietHours(Value):
    """A range of hours or, if `hours` is None, the name of a time interval."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.hours = Hours(text) if re.match(r"\d+:|$", text) else None


class Duration(Value):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        if not re.fullmatch(r"(\d{1,5}\s*[smhd]\s*){1,4}", text.lower()):
            raise ValueError(f"{text!r} is not a duration; write it with a unit, like 90s, 30m, 2h or 1d")
        units = {"s": 1, "m": 60, "h": 3600, "d": 86400}
        terms = re.findall(r"(\d+)\s*([smhd])", text.lower())
        self.length = timedelta(seconds=sum(int(count) * units[unit] for count, unit in terms))
        if not self.length:
            raise ValueError("a duration must be longer than zero")


class Listen(Value):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        match = re.fullmatch(r"(?:\[([0-9a-fA-F:]+)\]|([\w.-]+)):(\d{1,5})", text)
        if not match or int(match[3]) > 65535:
            raise ValueError(f"{text!r} is not an address; write HOST:PORT, like 127.0.0.1:8470")
        self.host, self.port = match[1] or match[2], int(match[3])


class Url(Value):
    def __init__(self, text: str) -> None:
        if not re.fullmatch(r"https?://[^\s/@]+(/\S*)?", text):
            raise ValueError("write a URL that starts with https:// or http:// and holds no password")
        super().__init__(text)


class BaseUrl(Url):
    """A URL to which paths are added. It is kept with no slash at its end."""

    def __init__(self, text: str) -> None:
        super().__init__(text.rstrip("/"))
        if "?" in text or "#" in text:
            raise ValueError("write a URL with no ? or # in it, like https://hushgate.example.com")


class SeverityWord(Value):
    """A sender's unknown word means normal; in the config it is a typo."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        if (level := Severity.from_word(text)) is None:
            raise ValueError(f"{text!r} is not a severity; write low, normal, high or critical")
        self.level = level


class SecretUrl(Secret):
    """Its path holds a key, so whoever knows it can pose as the gateway."""

    def __init__(self, text: str) -> None:
        Url(text)
        super().__init__(text)
