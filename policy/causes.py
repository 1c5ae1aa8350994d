"""One cause, one ping: notices that come together, or soon after a ping about their host, share a message.

Notices of one request go out together, by host. The worst incident in a ping about a host is its *lead*. For a few
minutes, further notices about that host that are no worse are *folded* in: they join the sent message, which is
edited. Recoveries fold into recoveries in the same way.

Folding only puts a ping off. The latch keeps the time by which a folded incident must ping after all (`Folded`), and
the lead's recovery brings that forward.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta

from config.platforms import traits_of
from policy.incidents.pings import WAITS
from policy.situation import Situation
from policy.stage import Hold
from policy.subjects import Reports, Subject
from protocols.aggregates import EVERY_SOURCE, Aggregate, Lead
from protocols.events import Draft, Event
from protocols.incidents import Folded, Incident, IncidentDeadline, Notice, Pinged
from protocols.label_view import host_of
from protocols.messages import Severity
from protocols.text import one_line

_MOST_HOSTS = 3
_WINDOW = timedelta(minutes=10)
_CRITICAL_WINDOW = timedelta(minutes=2)
_MAX_LEADS = 32
_MAX_FOLLOWERS = 200
_FLOOD = 1000
"""Past so many, what came later meets the burst gate."""
_ALL_HOSTS = "*"


def companies(batch: Iterable[Event], reports: Reports) -> dict[int, str]:
    """For each notice that did not come alone, by sequence: what it shares with those that go with it."""
    requests: defaultdict[tuple[str, datetime], dict[int, str]] = defaultdict(dict)
    for event in batch:
        if type(notice := event.payload) is Notice and not notice.reminder and notice.severity is not Severity.LOW:
            report = reports.get((event.source, notice.anomaly_id))
            requests[event.source, notice.since][event.sequence] = (report and host_of(report[1].labels)) or ""
    found: dict[int, str] = {}
    for hosts in requests.values():
        sizes = Counter(hosts.values())
        if len(sizes.keys() - {""}) > _MOST_HOSTS:
            found |= dict.fromkeys(hosts, _ALL_HOSTS)
        else:
            found |= {sequence: host for sequence, host in hosts.items() if sizes[host] > 1}
    return found


def together(now: Situation, subject: Subject) -> Hold:
    """Due at once: it lasts only until the rest of the batch has been decided."""
    shared = (host_of(subject.labels) or "") if subject.company is None else subject.company
    key = f"together/{subject.route}/{subject.source}/{shared}"
    return Hold("together", key, now.now, subject.platforms, why="it goes now, in one message with others")


def same_request(now: Situation, subject: Subject) -> Hold | None:
    """The first of them has passed the gates for all."""
    if subject.arriving is None:
        return None
    hold = together(now, subject)
    message = now.open_aggregate(hold.key) if hold.key else None
    # Its deadline waits behind the backlog, so a flood would keep it open, and growing, for as long as it lasted.
    return hold if message and (message.size < _FLOOD or subject.arriving.since <= message.opened_at) else None


def same_host(now: Situation, subject: Subject) -> Hold | None:
    notice, incident = subject.arriving, subject.incident
    if not (notice and incident and (host := host_of(subject.labels))):
        return None
    lead = now.memory(EVERY_SOURCE).leads.get(_lead_name(subject, host, recovered=subject.recovered))
    if lead is None or subject.severity.rank > lead.rank or lead.incident == incident.key:
        return None
    if now.now - lead.at >= (_CRITICAL_WINDOW if subject.critical else _WINDOW) or not _may_fold(notice, incident):
        return None
    if not (subject.recovered or _is_open(now, lead)) or not _shows_edits(now, now.aggregate(lead.aggregate)):
        return None
    why = f"it is added to the message about {one_line(host, 100)}, with no ping"
    return Hold("folded", None, now.now, why=why, cause=f"an earlier ping about {one_line(host, 100)}", lead=lead)


def folded_in(notice: Notice, incident: Incident, lead: Lead) -> Pinged:
    """Tells the latch. All of one severity are due at the same moment, so that they ping together."""
    said = incident.displayed
    if said.status != "open":
        return Pinged(incident.anomaly_id, notice.ticket, "recovery", said, lead.aggregate, edited_in=True)
    folded = Folded(lead.incident, said.severity, lead.at + WAITS[said.severity][0])
    return Pinged(incident.anomaly_id, notice.ticket, "folded", said, lead.aggregate, edited_in=True, folded=folded)


def after_ping(leads: dict[str, Lead], aggregate: int, members: Sequence[Subject], now: datetime) -> dict[str, Lead]:
    kept = {name: lead for name, lead in leads.items() if now - lead.at < _WINDOW}
    for member in members:
        if member.incident and (host := host_of(member.labels)):
            name = _lead_name(member, host, recovered=member.recovered)
            old = kept.get(name)
            # Of equals in one message, the first leads. A milder ping does not take over from a worse one.
            if old is None or member.severity.rank >= old.rank + (old.aggregate == aggregate):
                kept[name] = Lead(aggregate, member.incident.key, member.severity.rank, now)
            if not member.recovered:
                # The end of this outage is news again.
                kept.pop(_lead_name(member, host, recovered=True), None)
    return dict(sorted(kept.items(), key=lambda each: each[1].at)[-_MAX_LEADS:])


def lead_recovered(now: Situation, lead: Incident) -> Iterator[Draft[IncidentDeadline]]:
    """What was folded into its message, and is still open, now needs a ping of its own."""
    for message in map(now.aggregate, lead.shown_in):
        if message and message.followers:
            for incident in now.views.incidents_of(now.views.member_events(message.id, newest=message.followers)):
                if incident.folded and incident.folded.lead == lead.key:
                    timer = IncidentDeadline(incident.anomaly_id, lead_recovered_at=now.now)
                    yield Draft(incident.source, incident.flow_id, timer)


def _lead_name(subject: Subject, host: str, *, recovered: bool) -> str:
    return f"{'up' if recovered else 'down'}/{subject.route}/{host[:255]}"


def _may_fold(notice: Notice, incident: Incident) -> bool:
    """An opening or a recovery, but no ping that was earned by waiting, asked for, or put off once already."""
    if notice.ticket != incident.pings + 1 or incident.notice in (None, "waited") or notice.leap:
        return False
    if incident.displayed.status != "open":
        return True
    if any(side != "target" for _, side in incident.live_roles):
        return False  # The owner's inhibit rules call it a cause.
    put_off = incident.folded is not None and incident.severity.rank <= incident.folded.severity.rank
    fresh = incident.told is None or incident.told.status != "open"
    return fresh and not put_off and not incident.snoozed_until and incident.severity is not Severity.LOW


def _is_open(now: Situation, lead: Lead) -> bool:
    return (found := now.views.incident(lead.incident)) is not None and found.status == "open"


def _shows_edits(now: Situation, message: Aggregate | None) -> bool:
    if message is None or message.full or message.followers >= _MAX_FOLLOWERS or message.words:
        return False
    copies = now.views.deliveries_of(message.id)
    if any(each.state in ("skipped", "merged") or each.set_aside or each.error for each in copies):
        return False
    platforms = [each.platforms[0] for each in copies] or (message.platforms or now.settings.deliver_to)[:1]
    return all(traits_of(name).shows_edits for name in platforms)
