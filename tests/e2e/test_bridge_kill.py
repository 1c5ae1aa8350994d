"""The bridge in a real process, killed in mid-drain."""

import threading
from contextlib import closing, suppress

import redis

from stream.schema import open_for_reading
from stream.views.reader import Views
from tests.support.bus import RESULTS, WORK, Bus, event
from tests.support.process import wait_until

_EVENTS = 12_000


def test_kills_and_a_redis_restart_in_mid_drain_lose_and_repeat_nothing(hushgate, start_redis, tmp_path):
    bus = Bus(start_redis, tmp_path)
    hushgate.configure(**bus.config("claim"))
    # Half of them have no id, and are known by their whole envelope.
    items = [event(f"job {n}", id=n % 2 and f"e{n}", severity="low") for n in range(_EVENTS)]
    go_on = threading.Semaphore(0)

    def produce():
        with redis.Redis.from_url(bus.server.url, retry=None) as producer:
            for start in range(0, _EVENTS, 100):
                if start % 3000 == 0:
                    go_on.acquire()
                wait_until(lambda start=start: _pushed(producer, items[start : start + 100]))

    producer = threading.Thread(target=produce, daemon=True)
    producer.start()
    gateway = hushgate.start()
    with closing(Views(open_for_reading(hushgate.data / "stream.sqlite"))) as views:
        for round_ in range(4):
            go_on.release()
            wait_until(lambda least=round_ * 3000: views.value("SELECT count(*) FROM message_ids") > least)
            if round_ == 2:
                bus.server.kill()
                bus.server.start()
            else:
                gateway.kill()
                gateway = hushgate.start()
        producer.join()
        wait_until(lambda: not bus.redis.exists(WORK) and bus.redis.llen(RESULTS) >= _EVENTS)
        gateway.stop()
        stored = [
            e.payload.text for e in views.select_events("SELECT body FROM events") if e.kind == "message.requested"
        ]
    assert sorted(stored) == sorted(f"job {n}" for n in range(_EVENTS))
    assert len({result["data"]["id"] for result in bus.read(RESULTS)}) == bus.redis.llen(RESULTS) == _EVENTS
    assert not bus.refusals() and hushgate.ok("audit", "--json").json["ok"]


def _pushed(producer, items):
    with suppress(redis.ConnectionError):
        return producer.lpush(WORK, *items)
