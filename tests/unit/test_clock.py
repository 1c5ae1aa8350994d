import queue
import threading

from actors.runtime.clock import SystemClock


def test_alarms_ring_in_order_on_one_thread_whatever_is_cancelled_or_fails():
    clock, rung, all_set = SystemClock(), queue.SimpleQueue(), threading.Event()

    def alarm(seconds, name):
        return clock.alarm(seconds, lambda: rung.put((name, threading.get_ident())))

    clock.alarm(-100, all_set.wait)
    cancel_far = alarm(3600, "far")
    alarm(0.01, "third")
    alarm(-10, "second")
    alarm(-20, "cancelled")()
    clock.alarm(-30, lambda: 1 / 0)
    alarm(-40, "first")
    all_set.set()

    names, threads = zip(*(rung.get(timeout=20) for _ in range(3)), strict=True)
    cancel_far()
    assert names == ("first", "second", "third") and len(set(threads)) == 1 and rung.empty()
