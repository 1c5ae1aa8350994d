import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.support.full_disk import MIB, post_until_refused, start_with_reserve
from tests.support.process import wait_until


def test_a_full_disk_refuses_clearly_tells_the_owner_passes_criticals_and_recovers(hushgate, disk):
    gateway = start_with_reserve(hushgate)
    disk.fill()

    accepted, status, error = post_until_refused(gateway)
    assert (status, error) == (503, "the disk is full; only criticals are accepted")
    gateway.wait_for_console("is full: only criticals are accepted")
    gateway.wait_for_receipt(gateway.post("the house is on fire", severity="critical"))
    assert gateway.request("GET", "/healthz").status == 503
    trouble = hushgate("status")
    assert trouble.status == 1 and "is full" in trouble.out

    disk.clear()
    gateway.wait_for_console("has room again")
    gateway.wait_for_receipt(gateway.post("back to normal"))
    assert gateway.request("GET", "/healthz").status == 200
    assert (hushgate.data / "reserve").exists()
    assert all("gateway.decision.recorded" in gateway.kinds(flow) for flow in accepted)
    assert hushgate.ok("audit", "--json").json["ok"]


def test_the_spool_is_no_way_around_the_refusal(hushgate, disk):
    gateway = start_with_reserve(hushgate)
    disk.fill()
    post_until_refused(gateway)
    assert "the disk is full" in hushgate.ok("send", "it can wait").err
    gateway.stop()
    hushgate.ok("send", "it cannot wait", "--severity", "critical")

    gateway = hushgate.start()
    gateway.wait_for_console("it cannot wait")
    assert "it can wait" not in gateway.console

    disk.clear()
    gateway.wait_for_console("it can wait")


def test_when_even_the_reserve_is_taken_the_gateway_stays_up_and_recovers(hushgate, disk):
    gateway = start_with_reserve(hushgate)
    disk.fill()
    post_until_refused(gateway)
    gateway.wait_for_console("is full")
    disk.fill()

    large = {"source": "test", "text": "x" * 200_000, "severity": "critical"}
    status, answer = gateway.request("POST", "/v1/messages", [large] * 20)
    assert (status, answer["error"]) == (503, "the disk is full")
    complaint = hushgate("send", "nowhere to go").complaint
    assert "not sent (the disk is full" in complaint and "not spooled" in complaint

    disk.clear()
    gateway.wait_for_console("has room again")
    gateway.wait_for_receipt(gateway.post("back to normal"))
    assert hushgate.ok("audit", "--json").json["ok"]


@contextmanager
def kept_full(disk):
    """Another program takes each byte as it comes free."""
    done = threading.Event()

    def keep_writing():
        while not done.wait(0.002):
            disk.fill()

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(keep_writing)
        try:
            yield
        finally:
            done.set()
        writer.result()


def test_while_another_program_keeps_the_disk_full_criticals_and_the_news_still_arrive(hushgate, disk):
    hushgate.configure(data_dir=disk.data_dir, checks={"backup": {"period_m": 60, "severity": "critical"}})
    gateway = start_with_reserve(hushgate)

    def critical(text):
        return gateway.request("POST", "/v1/messages", {"source": "house", "text": text, "severity": "critical"}).status

    with kept_full(disk):
        post_until_refused(gateway)
        filler = ({"source": "bulk", "text": "x" * size, "severity": "critical"} for size in (200_000, 20_000, 1))
        for body in filler:
            wait_until(lambda: gateway.request("POST", "/v1/messages", body).status == 503)  # noqa: B023
        assert [critical("the house is on fire") for _ in range(20)] == [503] * 20
        firing = [{"labels": {"alertname": "DatabaseDown", "severity": "critical"}}]
        assert gateway.request("POST", "/api/v2/alerts", firing).status == 503
        assert gateway.request("POST", "/ping/key/backup/fail").status == 503
        for text in ("the house is on fire", "DatabaseDown", "backup failed", "hushgate cannot store messages\n"):
            gateway.wait_for_console(text)
    disk.clear()

    gateway.wait_for_console("hushgate works again")
    assert gateway.console.count("the house is on fire") == 1
    gateway.wait_for_receipt(gateway.post("back to normal", severity="critical"))


def test_a_critical_that_was_accepted_and_then_stuck_on_a_full_disk_arrives(hushgate, disk):
    gateway = start_with_reserve(hushgate)
    for n in range(3):
        gateway.wait_for_receipt(gateway.post(f"pump {n} stopped", severity="critical"))
    (hushgate.data / "reserve").unlink()
    gateway.post("pump 3 stopped", severity="critical")  # The burst gate holds it for 30 seconds.

    with kept_full(disk):
        filler = {"source": "bulk", "text": "x", "severity": "critical"}
        wait_until(lambda: gateway.request("POST", "/v1/messages", filler).status == 503)
        gateway.wait_for_console("pump 3 stopped")
        assert "may arrive again" in gateway.console.partition("pump 3 stopped")[2]


def test_a_start_with_no_room_to_open_the_store_passes_criticals_until_there_is(hushgate, disk):
    start_with_reserve(hushgate).stop()
    (hushgate.data / "reserve").unlink()
    disk.fill()

    gateway = hushgate.start()

    def refused_and_told():
        """Each try is answered, also as the recovery begins."""
        fire = {"source": "a", "text": "fire", "severity": "critical"}
        assert gateway.request("POST", "/v1/messages", fire).status == 503
        return "the disk is full" in gateway.console

    wait_until(refused_and_told, every=0.001)
    gateway.wait_for_console("fire")
    disk.clear()
    wait_until(lambda: "Nothing that was stored is lost" in gateway.console)


def test_a_gateway_starts_on_a_full_disk_and_says_so(hushgate, disk):
    start_with_reserve(hushgate).stop()
    disk.fill()

    gateway = hushgate.start()

    gateway.wait_for_console("is full")
    assert gateway.request("POST", "/v1/messages", {"source": "test", "text": "hi"}).status == 503


def test_a_first_start_on_a_full_disk_names_the_cause(hushgate, disk):
    disk.fill()

    assert "No space left on device" in hushgate("run").complaint


def test_low_space_warns_the_owner_and_refuses_nothing(hushgate, disk):
    start_with_reserve(hushgate).stop()
    disk.leave(10 * MIB)

    gateway = hushgate.start()

    gateway.wait_for_console("is nearly full")
    gateway.wait_for_receipt(gateway.post("still welcome"))
    assert gateway.request("GET", "/healthz").status == 200
