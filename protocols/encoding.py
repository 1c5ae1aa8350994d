"""Bytes as text, for output that some other program wrote: UTF-8, Windows's UTF-16, or an older code page."""

import codecs
import re
from contextlib import suppress

_MARKS = (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_WIDE = ["utf_16_le", "utf_16_be"]
# A short text fits many code pages, so the commonest is tried by itself first.
_CODE_PAGES = (["cp1252"], ["cp1250", "cp1251", "cp850", "cp866", "cp932", "gb18030", "big5", "cp949"])
_CHARSET = re.compile(r'charset="?([\w-]{1,40})', re.IGNORECASE)
_SAMPLE_BYTES = 64 * 1024


def decode_text(data: bytes, content_type: str = "") -> str:
    """Never fails. What is not text keeps its zero bytes, by which a caller can tell."""
    if data.startswith(_MARKS):
        return data.decode("utf_32" if data.startswith(_MARKS[:2]) else "utf_16", "replace")
    sample = data[:_SAMPLE_BYTES]
    if b"\0" in sample:
        # With no mark, UTF-16 shows by a zero in most of its odd bytes, or in most of its even ones.
        few, many = sorted([sample[::2].count(0), sample[1::2].count(0)])
        return _detected(data, _WIDE) if many > 10 * few and many * 10 > len(sample) else _utf8(data)
    # The decoder holds back a character that was cut off at the end.
    seen = codecs.getincrementaldecoder("utf_8")("replace").decode(sample)
    errors = seen.count("\N{REPLACEMENT CHARACTER}")
    if 2 * errors <= len(seen) - len(seen.encode("ascii", "ignore")):
        return _utf8(data)
    if declared := _CHARSET.search(content_type):
        with suppress(LookupError, ValueError):
            return data.decode(declared[1]).encode().decode()
    return _detected(data, *_CODE_PAGES)


def as_utf8(data: bytes) -> bytes:
    """For JSON that is read strictly, where only a byte-order mark may say that it is in another encoding."""
    return decode_text(data).encode() if data.startswith(_MARKS) else data.removeprefix(codecs.BOM_UTF8)


def last_bytes(data: bytes, limit: int) -> bytes:
    """The end of an output, with its byte-order mark and from the start of a character."""
    if len(data) <= limit:
        return data
    mark = next(filter(data.startswith, _MARKS), b"")
    return mark + data[-limit:] if mark else data[-limit:].lstrip(bytes(range(0x80, 0xC0)))


def _detected(data: bytes, *candidates: list[str]) -> str:
    from charset_normalizer import from_bytes

    for encodings in candidates:
        if best := from_bytes(data[:_SAMPLE_BYTES], cp_isolation=encodings, preemptive_behaviour=False).best():
            return data.decode(best.encoding, "replace")
    return _utf8(data)


def _utf8(data: bytes) -> str:
    return data.decode("utf-8-sig", "replace")
