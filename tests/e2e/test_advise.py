"""`hushgate advise`."""

from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from ruamel.yaml import YAML

from config import loader
from config.state.folder import DataFolder
from protocols.advice import Applied, AppliedAdvice, Proposal
from protocols.matchers import parse_matchers
from stream.reports.advice import applied_advice
from stream.schema import open_for_reading
from stream.views.reader import Views
from tests.support.fortnight import Fortnight
from tests.support.harness import eventually, observation
from tests.support.process import Installation, wait_until


def lived(hushgate, days, *applied):
    settings = loader.load(hushgate.config)
    (folder := DataFolder(Path(settings.data_dir))).create()
    history = Fortnight(datetime.now(UTC) - timedelta(days=days), days=days).with_nuisances()
    if applied:
        history.add(history.start, "hushgate", AppliedAdvice(tuple(Applied(each, history.start) for each in applied)))
    history.store_at(folder.store, settings)
    return folder


def test_what_it_prints_can_be_pasted_and_replays_to_its_figures(hushgate):
    lived(hushgate, 7)
    best = hushgate("advise", "--json").json["advice"][0]
    assert best["yaml"] in hushgate("advise").out
    assert "too little history" in hushgate("advise", "--since", "2d").out
    hushgate.configure(**YAML(typ="safe").load(best["yaml"]))
    assert hushgate("replay", "--since", "14d", "--json").json["pings"] == best["effect"]["pings"]


def test_applied_advice_shows_in_each_command_until_it_is_undone(hushgate):
    proposal = Proposal("advice-slow-0a1b2c3d", "for", parse_matchers('alertname="CPUThrottling"'), 5)
    folder = lived(hushgate, 4, proposal)
    assert f"Matched: {proposal.name}" in hushgate("rules", "test", "alertname=CPUThrottling").out
    assert f"--undo {proposal.name}" in hushgate("advise").out
    assert len(hushgate("replay", "--since", "14d", "--json").json["removed"]) >= 4

    hushgate.start()
    assert "no advice of that name" in hushgate("advise", "--undo", "other").complaint
    hushgate.ok("advise", "--undo", proposal.name)
    with closing(Views(open_for_reading(folder.store))) as views:
        eventually(lambda: applied_advice(views) == AppliedAdvice((), (proposal.name,)))


def test_applied_advice_is_in_force_on_a_standby_that_takes_over(hushgate, start_redis, tmp_path_factory):
    redis = start_redis("--appendonly", "yes", "--appendfsync", "always")
    shared = {"redis": {"url": redis.url}, "stream": {"backend": "redis", "lease_s": 4}}
    proposal = Proposal("advice-slow-0a1b2c3d", "for", parse_matchers('alertname="slow"'), 5)
    lived(hushgate, 1, proposal)
    with Installation(tmp_path_factory.mktemp("standby")) as other:
        for each in (hushgate, other):
            each.configure(**shared)
        owner = hushgate.start()
        wait_until(lambda: owner.request("GET", "/healthz").status == 200)
        standby = other.start()
        owner.stop()

        def accepted():
            with suppress(ConnectionError):  # As its role changes, a connection may be dropped.
                return standby.request("POST", "/v1/messages", observation("slow")).body.get("flowId")

        flow = wait_until(accepted)
        wait_until(lambda: proposal.name in str(standby.request("GET", f"/v1/flows/{flow}").body))
