"""A real Redis on which the gateway's user may touch only what its mode needs, and a producer's ways with it."""

import json

from tests.support.harness import eventually

CHANNEL = "test:gateway:events"
WORK, RESULTS, DEAD = (f"test:koko:{name}" for name in ("events", "results", "dead"))
_OBSERVE = f"&{CHANNEL} +subscribe"
_CLAIM = f"{_OBSERVE} ~test:koko:events ~test:koko:results ~test:koko:dead +lrange +lrem +lpush +ltrim +llen +lindex"
ACL = {
    "observe": _OBSERVE,
    "claim": _CLAIM,
    "emit": f"{_CLAIM} +publish",
    "own": f"{_CLAIM} +publish ~test:gateway:events ~test:events:gateway (~gateway:agent:heartbeat +set +del)",
}


def event(text=None, type="job.failed", source="worker", id=None, **data):
    envelope = {"type": type, "data": {**({"text": text} if text else {}), **data}, "source": source}
    return json.dumps({**envelope, **({"id": id} if id else {})})


class Bus:
    def __init__(self, start_redis, folder):
        users = [f"user {mode} on >secret-word {rules}" for mode, rules in ACL.items()]
        users.append(f"user other on >secret-word {ACL['own'].replace('koko', 'other')}")
        (folder / "users.acl").write_text("\n".join(["user default on nopass ~* &* +@all", *users]))
        self.server = start_redis("--aclfile", folder / "users.acl", "--appendonly", "yes", "--appendfsync", "always")
        self.redis = self.server.client

    def config(self, mode, user=None, **bridge):
        return {
            "redis": {"url": self.server.url.replace("//", f"//{user or mode}:secret-word@")},
            "bridge": {"mode": mode, "prefix": "test", **bridge},
        }

    def wait_for_subscribers(self, count=1):
        eventually(lambda: self.redis.pubsub_numsub(CHANNEL)[0][1] == count)

    def read(self, key):
        """Oldest first."""
        return [json.loads(item) for item in reversed(self.redis.lrange(key, 0, -1))]

    def refusals(self):
        return [entry["object"] for entry in self.redis.acl_log()]
