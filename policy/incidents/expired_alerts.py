"""Handles alerts that Prometheus stops resending. That is never a recovery, and makes one notice for all."""

from datetime import datetime

from msgspec.structs import replace

from config.calendar import local_day
from config.settings import Settings
from policy.incidents.inhibitors import Inhibitors
from policy.notices import once_a_day
from policy.receipts import Receipts
from policy.wording.contents import read_items
from policy.wording.names import summary
from protocols.events import Decision, Draft, Event, new_flow_id
from protocols.formats.shaping import incident_name
from protocols.incidents import Incident
from protocols.messages import Evidence, Message, Severity, State
from protocols.prometheus import AlertsDeadline, Reporter
from protocols.record import GATEWAY
from protocols.text import plural, span
from stream.views.reader import BATCH, Views

_NAMED = 5


def review(views: Views, event: Event[AlertsDeadline], settings: Settings, now: datetime, receipts: Receipts) -> None:
    """`views` must show every input before this one."""
    source, at = event.source, event.recorded_at
    reporting = views.reporting(source, at, event.payload.listening_since, BATCH)
    lapsed = [replace(each, watch=replace(each.watch, lapsed_at=at)) for each in reporting.run_out if each.watch]
    reason = f"{plural(len(lapsed), 'alert')} ran out, which resolves nothing" if lapsed else "no alert has run out"
    receipts.record(event, Decision([event.sequence], "latch", "observe", reason, incidents=tuple(lapsed)))
    inhibitors = Inhibitors(views)
    for before, after in zip((each for each in reporting.run_out if each.watch), lapsed, strict=True):
        inhibitors.moved(before, after)
    for target in inhibitors.reviews():
        receipts.derive(target)

    silent = reporting.silent and not reporting.back
    notice = None
    if reporting.back:
        notice = _about_silence(source, "resolved", f"{source} is reporting again.")
    elif lapsed and not silent:
        silent = any(_quiet_since(each, reporting.heard_at) for each in lapsed)
        if silent:
            text = (
                f"{source} stopped reporting: nothing has come from it for {span(now - reporting.heard_at)}. "
                f"It left {plural(reporting.open, 'alert')} firing, whose state is now unknown. "
                f"The first to run out:\n{_names(views, lapsed)}"
            )
            notice = _about_silence(source, "open", text)
        else:
            text = (
                f"{source} stopped reporting some alerts, though it still sends others. "
                f"They stay open, and their state is unknown:\n{_names(views, lapsed)}"
            )
            notice = once_a_day(f"lapsed-{source}", local_day(settings, now), text)
    receipts.derive(Draft(source, event.flow_id, Reporter(silent, reporting.next_end)))
    if notice:
        receipts.derive(notice)


def _quiet_since(lapsed: Incident, heard_at: datetime) -> bool:
    """Prometheus resends within half of an alert's lifetime, so one that is alive is heard in the second half."""
    assert lapsed.watch
    return heard_at <= lapsed.last_observed_at + (lapsed.watch.ends_at - lapsed.last_observed_at) / 2


def _about_silence(source: str, state: State, text: str) -> Draft[Message]:
    evidence = Evidence(incident_name(source, "stopped-reporting"), state)
    return Draft(GATEWAY, new_flow_id(), Message(text, severity=Severity.HIGH, evidence=evidence))


def _names(views: Views, incidents: list[Incident]) -> str:
    items = read_items(views, incidents[:_NAMED])
    names = [summary(item.source, item.message) + f" ({item.apart})" * bool(item.apart) for item in items]
    return "\n".join(names + ["…"] * (len(incidents) > _NAMED))
