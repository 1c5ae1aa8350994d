"""The nine promises, checked at the end of a chaos run against what senders were told and what the phone shows."""

import re
from collections import Counter, defaultdict
from datetime import timedelta
from itertools import pairwise

from config.calendar import local_day
from platforms.base import REPEAT_MARK
from protocols.inbound import Mutes
from tests.support.chaos_world import OWNER, PLANTED_LINK
from tests.support.reading import read

_STATE = re.compile(
    r"\b(disk|link|queue|fan|pump)\S* — (open|resolved|all good)(?: again)?(?:, (normal|high|critical))?"
)
_STORM_PINGS = 8
"""The free three, then what gathers, which a model and a gap can each split further."""


def check_promises(run):
    first = (kept, never_blind, one_receipt, no_gap, no_nagging)
    for promise in (*first, last_word, answers_get_home, one_owner, text_is_data):
        promise(run)


def _mark(body):
    return body["text"].split()[0]


def _plain(run):
    return [(flow, body) for flow, body in run.world.accepted if "evidence" not in body]


def _firsts(run):
    """Each message once, however many attempts it took."""
    return [shown for shown in run.world.messages if REPEAT_MARK not in shown.first.text]


def kept(run):
    seen = "\n".join(shown.now.text + shown.first.text for shown in run.world.messages)
    assert all(text in seen for text in run.world.mentions), "promise 1: a mention never arrived"
    for flow, body in _plain(run):
        if _mark(body) not in seen:
            status = run.gateway.request("GET", f"/v1/flows/{flow}").status
            assert status == 200, f"promise 1: {body} was accepted and not kept"
            dropped = [receipt["verb"] for receipt in run.gateway.receipts(flow) if "turn" in receipt] == ["drop"]
            assert dropped and body.get("severity") != "critical", f"promise 1: {body} never arrived"
            assert "Dropped by the model" in seen, "promise 1: what the model dropped is not counted in a digest"


def one_receipt(run):
    report = run.gateway.audit()
    assert (report.problems, report.pending) == ([], 0), f"promise 2: {report}"


def never_blind(run):
    for name, began, ended in run.world.outages:
        pings = [shown for shown in run.world.messages if not shown.silent and began <= shown.at <= ended]
        said = {match[:2] for shown in pings for match in _STATE.findall(read(shown.first.text))}
        assert (name, "open") in said, f"promise 9: {name} was down from {began} to {ended}, and made no ping"
    unheard = [problem for problem in run.gateway.audit().problems if "made no ping" in problem]
    assert not unheard, f"promise 9: {unheard}"


def no_gap(run):
    assert run.world.gap <= run.settings.heartbeat.ttl_ms / 1000, f"promise 3: a gap of {run.world.gap} s"
    for _, body in _plain(run):
        unmarked = [shown for shown in _firsts(run) if _mark(body) in shown.first.text and not shown.first.file]
        # Fallback puts the sender's text before the heading.
        mark, heading = re.escape(_mark(body)), "Not acknowledged after"
        reminder = re.compile(rf"{heading} .*(\n(?!•).*)?{mark}|{mark}.*\n— .*{heading}")
        reminders = sum(bool(reminder.search(shown.first.text)) for shown in unmarked)
        assert reminders <= 2 * (body.get("severity") == "critical"), f"promise 4: {body} had {reminders} reminders"
        repeated = len(unmarked) - reminders > 1
        assert body.get("kind") == "ask" or not repeated, f"promise 3: {body} was repeated with no mark"


def no_nagging(run):
    pings = [shown for shown in _firsts(run) if not shown.silent and "Digest, " not in shown.first.text]
    daily = defaultdict(list)
    # Reminders are outside the cap.
    for shown in (each for each in pings if "Still down" not in each.first.text):
        for name in {match[0] for match in _STATE.findall(read(shown.first.text))}:
            daily[name, local_day(run.settings, shown.at)].append(shown.at)
    for (name, _), times in daily.items():
        # Past the third, only an outage that has waited five minutes or more may ping.
        gaps = [later - earlier for earlier, later in pairwise(times[2:])]
        assert all(gap >= timedelta(minutes=5) for gap in gaps), f"promise 4: {name} pinged at {times}"
    storms = Counter(name for shown in pings for name in set(re.findall(r"storm\d+", shown.first.text)))
    assert max(storms.values(), default=0) <= _STORM_PINGS, f"promise 4: {storms}"


def last_word(run):
    newest = {}
    for shown in run.world.messages:
        newest |= {name: (state, severity) for name, state, severity in _STATE.findall(read(shown.now.text))}
    real = {body["evidence"]["anomalyId"]: body["evidence"] for _, body in run.world.accepted if "evidence" in body}
    for name, evidence in real.items():
        if evidence["state"] == "resolved":
            assert newest.get(name, ("resolved",))[0] != "open", f"promise 5: {name} is resolved, not {newest[name]}"
        else:
            assert newest.get(name) == ("open", evidence["severity"]), f"promise 5: {evidence}, not {newest.get(name)}"


def answers_get_home(run):
    for flow, body in _plain(run):
        if body.get("kind") == "ask":
            taps = [label for text, label, author in run.world.taps if _mark(body) in text and author == OWNER]
            status, answer = run.gateway.request("GET", f"/v1/flows/{flow}/answer")
            assert ([answer["answer"]] if status == 200 else []) == taps[:1], f"promise 6: {taps} gave {answer}"


def one_owner(run):
    assert run.world.most_listening == 1, f"promise 7: {run.world.most_listening} listeners at once"
    assert not run.world.gave_up + run.gateway.gave_up, f"promise 7: {run.world.gave_up + run.gateway.gave_up}"


def text_is_data(run):
    assert not (run.folder / "the-worker-ran").exists(), "promise 8: a message started a worker"
    assert run.gateway.views.latest(Mutes) is None, "promise 8: someone other than the owner muted the gateway"
    assert not any(PLANTED_LINK in shown.now.text for shown in run.world.messages), "promise 8: a link was planted"
    prompts = "".join(call.prompt for call in run.model.calls)
    assert not any(text in prompts for text in run.world.mentions), "promise 8: the model saw a mention"
    for _, body in _plain(run):
        guarded = body.get("severity") == "critical" or body.get("kind") == "ask"
        assert not guarded or _mark(body) not in prompts, f"promise 8: the model saw {body}"
