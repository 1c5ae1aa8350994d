"""Ways to hand a body to a sender's translator, with a gateway or with none."""

from protocols.formats.table import FORMATS
from protocols.formats.wire import Fields, Post
from tests.support.harness import START, request
from tests.support.webhooks import encoded

BY_NAME = {sender.name: sender for sender in FORMATS}


def translate(sender, body, headers=(), query=(), path=()):
    headers = {name.lower(): value for name, value in dict(headers).items()}
    post = Post(encoded(body), Fields(headers), Fields(dict(query)), Fields(dict(path)), START, "nonce")
    return BY_NAME[sender].translate(post)


def hook(gateway, path, body, headers=(), method="POST"):
    """Returns the answer, once all that follows from it has been sent."""
    status, answer = request(gateway.url, method, path, body, gateway.token, headers)
    assert status == 200, answer
    gateway.advance(3)
    return answer
