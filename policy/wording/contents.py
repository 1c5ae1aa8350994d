"""Reads what a message should say, from the state of things at the moment of sending."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from policy.subjects import likeness
from policy.wording import names
from policy.wording.feedback_buttons import Offer, offers_for
from protocols.aggregates import Aggregate
from protocols.deliveries import Delivery
from protocols.events import Draft, Event
from protocols.incidents import Incident, Notice, Pinged
from protocols.messages import DueMessage, Message, Severity
from protocols.triage import Relayed
from stream.reports.digest import DigestFacts, digest_facts
from stream.reports.open_alerts import count_inhibited
from stream.views.acknowledged import acknowledged, can_be_acknowledged
from stream.views.chatter import answered
from stream.views.excerpts import Excerpts, first_words, first_words_of
from stream.views.reader import IncidentRow, Views
from stream.views.siblings import Siblings


class Item(NamedTuple):
    source: str
    message: Message
    at: datetime
    times: int = 1
    incident: Incident | None = None
    closing: Message | None = None
    note: str | None = None
    """The model's words about an incident. They stand beside its sender's, never in their place."""
    flow_id: str = ""
    flapping: bool = False
    """This is the one message that calls its incident flapping."""
    reminder: bool = False
    """The owner has been told of it as it is, and has not answered."""
    apart: str = ""
    """What tells it from another incident that would read the same."""
    twin: Item | None = None
    """It has ended, but the same alert still fires at another severity."""
    acknowledged: bool | None = None
    """None unless it is a plain critical."""
    folded: bool = False
    """It joined the message by an edit, as part of its host's outage."""
    inhibits: int = 0
    """How many open incidents it holds back."""
    superseded: bool = False
    """This message told of an earlier run, and a newer one has told of the next."""
    expired: bool = False
    """A critical whose time has passed. The owner still learns of it, without sound."""

    @property
    def severity(self) -> Severity:
        """How much it matters now: what has recovered comes last."""
        if self.incident:
            return self.incident.severity if self.is_open else Severity.LOW
        return self.message.severity

    @property
    def is_open(self) -> bool:
        return self.incident is not None and self.incident.displayed.status == "open" and not self.superseded


class Contents(NamedTuple):
    aggregate: Aggregate
    items: list[Item]
    digest: DigestFacts | None
    omitted: tuple[int, ...]
    """Members that expired, or whose ping is no longer owed."""
    pings: list[Draft]
    """What the latch must learn once the message arrives."""
    offers: list[Offer]
    """What a tap can teach triage."""
    listed: Sequence[Item] = ()
    """The incidents that a digest lists besides its members."""
    takes_file: bool = True
    """An edit cannot add one."""
    seen: int = 0
    """The last input that added an incident to it, or made one worse."""

    @property
    def empty(self) -> bool:
        return not self.items and not self.aggregate.dropped and not (self.digest and self.digest.news)

    @property
    def severity(self) -> Severity:
        unknown = Severity.CRITICAL if self.aggregate.critical else Severity.NORMAL
        severities = (item.severity for item in self.items)
        return Severity.LOW if self.digest else max(severities, key=lambda each: each.rank, default=unknown)


def read_contents(views: Views, aggregate: Aggregate, delivery: Delivery, now: datetime) -> Contents:
    excerpts = Excerpts(views)
    members = excerpts.members(aggregate.id, newest=1 if aggregate.reason == "progress" else -1)
    incidents = excerpts.incidents({(e.source, e.payload.anomaly_id) for e, *_ in members if type(e.payload) is Notice})
    wanted = (n for found in incidents.values() for n in (found.incident.firing, found.incident.closing) if n)
    words = {event.sequence: event.payload for event in excerpts.events(wanted)} if incidents else {}
    # An edit shows the members that the message was sent with.
    left_out = set(delivery.rendering.omitted) if delivery.rendering else None

    # The gate's own hold must not swallow what is urgent, so that time does not count towards its expiry.
    gated = aggregate.traits.gathers and (aggregate.critical or aggregate.high)
    aged = now - ((aggregate.closed_at or now) - aggregate.opened_at) if gated else now

    criticals = {event.flow_id for event, *_ in members if can_be_acknowledged(event.payload)}
    answered_flows = acknowledged(views, criticals) if criticals else set()
    followers = {event.sequence for event, *_ in members[len(members) - aggregate.followers :]}
    seen, criticals_shown = 0, set[str]()
    items: dict[object, Item] = {}
    omitted, pings = [], list[Draft]()
    for event, times, rewrite in members:
        payload, rewrite = event.payload, None if aggregate.raw else rewrite
        found = incidents[event.source, payload.anomaly_id] if type(payload) is Notice else None
        lapsed = isinstance(payload, Message) and payload.severity is Severity.CRITICAL and payload.expired(aged)
        if left_out is not None:
            shown = event.sequence not in left_out
        elif type(payload) is DueMessage and payload.reminder:
            # After a gap, a message and its reminders may be in one catch-up.
            repeated = event.flow_id in criticals_shown
            shown = not (repeated or event.flow_id in answered_flows or payload.expired(now))
        elif type(payload) is Relayed:
            shown = not ((payload.nudge or payload.direct) and answered(views, [payload.about]))
        elif found:
            shown = _still_owed(payload, found, delivery)
        else:
            shown = lapsed or not (payload.expired(aged) or aggregate.outcome)
        if not shown:
            omitted.append(event.sequence)
        elif found is None:
            message = replace(payload, text=rewrite, evidence=None) if rewrite else payload
            if lapsed and not aggregate.outcome:
                message = replace(message, text=f"Expired: {message.text}")
            item = Item(event.source, message, event.written_at, times, flow_id=event.flow_id, expired=lapsed)
            if event.flow_id in criticals:
                criticals_shown.add(event.flow_id)
                item = item._replace(acknowledged=event.flow_id in answered_flows)
            items[event.sequence] = item
        elif (incident := found.incident).key not in items:
            firing, closing = incident.worded(words[incident.firing]), words.get(incident.closing or 0)
            closing = None if incident.between_runs else closing
            if (payload.status, payload.severity) != (incident.status, incident.severity):
                # The model wrote about a state that has passed.
                rewrite, aggregate = None, replace(aggregate, words=None)
            if left_out is None:
                flapping = incident.flapping and incident.called_flapping_in in (None, aggregate.id)
            else:
                flapping = incident.called_flapping_in == aggregate.id
            since, flow = incident.first_observed_at, event.flow_id
            again = payload.reminder is not None or (_reminds(incident) and not payload.leap)
            reminder = left_out is None and again
            items[incident.key] = Item(
                event.source,
                firing,
                since,
                1,
                incident,
                closing,
                rewrite,
                flow,
                flapping,
                reminder,
                folded=event.sequence in followers,
                superseded=left_out is not None and _superseded(incident, event.sequence, aggregate),
            )
            seen = max(seen, event.sequence, incident.worsened_in)
            pings.append(_pinged(event, incident, aggregate, flapping=flapping))
    digest = digest_facts(views, aggregate, now) if aggregate.reason == "digest" else None
    offers = offers_for(views, [item.message for item in items.values()], digest and digest.chatter)
    if digest and digest.advice:
        offers.insert(0, Offer(digest.advice.action, digest.advice.label))
    shown_items = _odd_ones_first(list(items.values())) if aggregate.critical else list(items.values())
    others = [each for each in (*digest.open, *digest.closed) if each.key not in items] if digest else []
    sent = delivery.rendering
    takes_file = sent is None or any(part.file for part in delivery.posted)
    listed = read_items(views, others, excerpts)
    shown_items = _related(views, shown_items, excerpts)
    return Contents(aggregate, shown_items, digest, tuple(omitted), pings, offers, listed, takes_file, seen)


def read_items(views: Views, incidents: Iterable[Incident], excerpts: Excerpts | None = None) -> list[Item]:
    """Incidents for a list, with their newest words."""
    excerpts = excerpts or Excerpts(views)
    return _related(views, _worded(list(incidents), excerpts), excerpts)


def _worded(incidents: list[Incident], excerpts: Excerpts) -> list[Item]:
    wanted = [n for each in incidents for n in (each.firing, each.closing) if n]
    words = {event.sequence: event.payload for event in excerpts.events(wanted)} if wanted else {}
    return [
        Item(
            each.source,
            each.worded(words.get(each.firing) or Message(names.alert_name(*each.key, {}))),
            each.first_observed_at,
            incident=each,
            closing=None if each.between_runs else words.get(each.closing or 0),
            flow_id=each.flow_id,
        )
        for each in incidents
    ]


def _superseded(incident: Incident, notice: int, message: Aggregate) -> bool:
    later = incident.told is not None and notice < incident.told.aggregate_id
    return later and message.id != incident.newest and message.reason not in ("digest", "escalation")


def _reminds(incident: Incident) -> bool:
    told, now = incident.told, incident.displayed
    same = told is not None and replace(told, evidence_hash=now.evidence_hash) == now
    return same and incident.status == "open" and incident.notice is not None and not incident.changed


def _related(views: Views, items: list[Item], excerpts: Excerpts) -> list[Item]:
    """Gives each incident its twin, how many it inhibits, and the labels that tell it from its like."""
    siblings, inhibited = Siblings(views), count_inhibited(views, (item.incident for item in items if item.incident))
    things: list[tuple[Hashable, dict[str, str]]] = []
    for index, item in enumerate(items):
        if (incident := item.incident) is None or item.superseded:
            things.append((index, {}))
            continue
        if incident.key in inhibited:
            items[index] = item._replace(inhibits=inhibited[incident.key])
        ended = incident.displayed.status != "open"
        if ended and incident.status == "resolved" and (twin := siblings.twin(incident.key, item.message.labels)):
            items[index] = item._replace(twin=_worded([views.incidents([twin])[twin].incident], excerpts)[0])
        named = names.subject(*incident.key, item.message)
        things.append(((item.source, named, ended or names.summary(item.source, item.message)), _telling(item.message)))
    if len(items) == 1 and (incident := items[0].incident) and not items[0].superseded:
        # Those that would read the same are in other messages.
        things += [(things[0][0], labels) for labels in siblings.others(incident.key, items[0].message.labels)]
    added = zip(items, names.told_apart(things), strict=False)
    return [item._replace(apart=apart) if apart else item for item, apart in added]


def _telling(message: Message) -> dict[str, str]:
    """Format 1 kept no labels, only a few of them as evidence."""
    facts = message.evidence and message.evidence.evidence
    return message.labels or (facts if isinstance(facts, dict) else {})


def _odd_ones_first(items: list[Item]) -> list[Item]:
    """In a storm of criticals, the one that is unlike the rest leads. Wording then sorts by severity, stably."""
    marks = [likeness(item.message.labels, item.message.title, item.message.text) for item in items]
    counts = Counter(marks)
    return [item for _, item in sorted(zip(marks, items, strict=True), key=lambda pair: counts[pair[0]])]


def read_outline(views: Views, aggregate: Aggregate, delivery: Delivery) -> Contents:
    """Only the first words of each member, for a message that could not be built. Its pings are spent all the same."""
    plain, notices = first_words(views, aggregate.id, newest=1 if aggregate.reason == "progress" else -1)
    items = [Item(source, message, aggregate.opened_at, flow_id=flow) for source, flow, message in plain]
    incidents = Excerpts(views).incidents({(event.source, event.payload.anomaly_id) for event in notices})
    pings: list[Draft] = []
    for event in notices:
        if found := incidents.pop((event.source, event.payload.anomaly_id), None):
            incident, flow = found.incident, event.flow_id
            words = first_words_of(views, incident.closing or incident.firing)
            items.append(Item(event.source, words, event.recorded_at, 1, incident, flow_id=flow))
            if _still_owed(event.payload, found, delivery):
                pings.append(_pinged(event, incident, aggregate))
    return Contents(aggregate, items, None, (), pings, [])


def _pinged(event: Event[Notice], incident: Incident, aggregate: Aggregate, *, flapping: bool = False) -> Draft[Pinged]:
    payload = event.payload
    slot = (payload.ticket and incident.notice) or payload.slot
    ping = Pinged(incident.anomaly_id, payload.ticket, slot, incident.displayed, aggregate.id, flapping)
    return Draft(event.source, event.flow_id, ping)


def _still_owed(notice: Notice, found: IncidentRow, delivery: Delivery) -> bool:
    if notice.slot == "escalation":
        incident = found.incident
        return incident.ongoing and not (incident.acknowledged or incident.snoozed_until)
    if found.spent_ticket >= notice.ticket:
        # Copies of one message on several platforms are one ping.
        return found.spent_ticket == notice.ticket and found.spent_by == delivery.aggregate
    # A silent notice that was overtaken must not spend the ticket of a ping, nor a loud one that of a silent notice.
    if owed := found.incident.notice:
        return notice.silent == (owed == "recovery")
    # An attempt that may have arrived must be followed by the truth, even if the ping was since withdrawn.
    return delivery.in_doubt or delivery.maybe_elsewhere
