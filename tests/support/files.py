"""Files to send, and ways to send them."""

import random
import struct
import zlib

from hushgate.client import Form
from tests.support.harness import request
from tests.support.webhooks import encoded


def png(width=8, height=8, seed=0):
    """Grey noise, so that it takes about a byte a pixel."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    noise = random.Random(seed)
    rows = zlib.compress(b"".join(b"\0" + noise.randbytes(width) for _ in range(height)), 1)
    head = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + head + chunk(b"IDAT", rows) + chunk(b"IEND", b"")


def post_form(gateway, message, *files):
    """Each file is a name and its content."""
    content_type, pieces = Form(encoded(message), files).encoded()
    return request(gateway.url, "POST", "/v1/messages", b"".join(pieces), gateway.token, {"Content-Type": content_type})


def put_to_ntfy(gateway, content, topic="door", **headers):
    return request(gateway.url, "PUT", f"/ntfy/{topic}", content, gateway.token, headers)
