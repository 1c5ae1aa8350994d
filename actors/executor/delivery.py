"""Works through one platform's queue, a call at a time. All that it must not forget is in the stream."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from msgspec.structs import replace

from actors.executor import catch_up
from actors.executor.attempts import Append, AttemptLog, about
from actors.executor.pacing import Link, Pacer, Suspects
from actors.runtime.actor import log
from actors.runtime.backoff import backoff
from actors.runtime.clock import Clock
from config.platforms import CONSOLE
from config.settings import LiveSettings
from platforms.base import Doubt, Envelope, Platform, PlatformError, marked_as_repeat
from policy import corrections
from policy.wording import parts
from policy.wording.contents import Contents, read_contents
from policy.wording.pages import buttons, compose
from protocols import deliveries as sent
from protocols.aggregates import Aggregate
from protocols.deliveries import Delivery, Page, Part, Posted, Rendering
from protocols.events import Draft, fingerprint
from protocols.inbound import AskReoffer
from protocols.messages import Severity
from protocols.text import span
from stream.views.reader import Views

_MOVED_AT_ONCE = 10_000
_LATE = timedelta(minutes=1)
_OTHER_CHAT = "it was sent by another bot, or to another owner"
_SETTLE_SECONDS = 2.0
"""After a gap, overdue timers and the spool get this long to join the catch-up."""


class Deliverer:
    def __init__(
        self,
        name: str,
        platform: Platform,
        views: Views,
        append: Append,
        settings: LiveSettings,
        clock: Clock,
        down: set[str],
    ) -> None:
        """`down` is shared by all deliverers: the platforms that have been given up on for now."""
        self._down = down
        self.link = Link()
        self.explained = False
        """A moved message has told the owner of the present trouble."""
        self._name, self._platform, self._views, self._append = name, platform, views, append
        self._settings, self._clock = settings, clock
        self._chat = settings.current.platforms.chat_of(name)
        self._pacer = Pacer(platform.limits, clock.monotonic())
        self._attempts = AttemptLog(append)
        self._settled_at: float | None = None
        self._suspects = Suspects()

    def step(self) -> float | None:
        """Makes one call at most. Returns the seconds until the next, or None if there is nothing to do."""
        self._attempts.record()
        self._fail_over()
        monotonic = self._clock.monotonic()
        if (pause := self.link.paused_until - monotonic) > 0:
            return pause
        if not self.link.connected:
            self._connect()
            return 0
        now = self._clock.now()
        if queued := self._views.queued(self._name, now, self._suspects.lookahead):
            return self._deliver(self._attempts.as_it_stands(self._suspects.pick(queued)), now)
        self._settled_at = None
        waits = [(retry - now).total_seconds()] if (retry := self._views.next_retry(self._name)) else []
        if not waits:
            self.link.idle()
        waits += [self.link.shunned_until - monotonic] if self._name in self._down else []
        if outdated := self._views.next_outdated(self._name):
            # Only with a full allowance, so that an edit never delays a ping.
            paced = self._pacer.wait(monotonic, keep=self._platform.limits.burst)
            waits.append(max(paced, ((outdated.not_before or now) - now).total_seconds()))
            if waits[-1] <= 0:
                (self._edit if self._platform.limits.edits else self._correct)(outdated, now)
        return min(waits, default=None)

    def _fail_over(self) -> None:
        link, monotonic = self.link, self._clock.monotonic()
        # While it answers at all, a new message gets one try.
        giving_up = link.given_up(monotonic) and (not link.connected or monotonic < link.paused_until)
        (self._down.add if giving_up or monotonic < link.shunned_until else self._down.discard)(self._name)
        self.explained &= not link.proven
        if not giving_up or len(self._settings.current.platforms.configured) <= 2:  # Itself and the console.
            return
        queued = self._views.queued(self._name, self._clock.now(), _MOVED_AT_ONCE)
        if moves := list(filter(None, (self._moved(delivery, str(link.error)) for delivery in queued))):
            self._attempts.close_attempt()
            self._attempts.record(*moves)
            self.explained = True

    def _moved(self, delivery: Delivery, why: str) -> Draft[Any] | None:
        """To the next platform of its route that works. The route turns, so that it can come back if that fails too."""
        route, configured = delivery.platforms, self._settings.current.platforms.configured
        for index, name in enumerate(route):
            if name not in (self._name, CONSOLE) and name in configured and name not in self._down:
                note = f"(sent here because {self._name} failed: {why})"
                return about(
                    self._aggregate(delivery), sent.DeliveryMoved(delivery.id, route[index:] + route[:index], note)
                )
        return None

    def _connect(self) -> None:
        try:
            self._platform.connect()
        except PlatformError as error:
            self._pause(error, connecting=True)
            queued = self._views.queued(self._name, self._clock.now(), 1000)
            self._attempts.record(
                *(
                    about(self._aggregate(each), self._failure(each, error, in_doubt=each.in_doubt))
                    for each in queued
                    if each.error is None
                )
            )
        else:
            self.link.connected = True

    def _pause(self, error: PlatformError, *, connecting: bool = False) -> None:
        if error.fault != "throttled" and (self.link.error is None or self.link.error.fault != error.fault):
            log.warning("cannot deliver to %s, and will keep trying: %s", self._name, error)
        self.link.failed(error, self._clock.monotonic(), connecting=connecting)

    def _failure(
        self, delivery: Delivery, error: PlatformError, wait: float | None = None, *, in_doubt: bool = False
    ) -> sent.DeliveryFailed:
        retry_at = None if wait is None else self._clock.now() + timedelta(seconds=wait)
        return sent.DeliveryFailed(delivery.id, self._name, error.fault, str(error), retry_at, in_doubt)

    def _deliver(self, delivery: Delivery, now: datetime) -> float:
        monotonic = self._clock.monotonic()
        if wait := self._pacer.wait(monotonic, keep=0 if delivery.critical else 1):
            return wait
        if catch_up.is_late(delivery, now):
            self._settled_at = self._settled_at or monotonic + _SETTLE_SECONDS
            if monotonic < self._settled_at:
                return self._settled_at - monotonic
            if merged := catch_up.merge(self._views, delivery, now):
                if not self._attempts.close_attempt():  # Or it was made from a doubt that is none.
                    self._append([merged])
                return 0

        aggregate, limits = self._aggregate(delivery), self._platform.limits
        as_file = limits.files and bool(self._suspects.take_trial(delivery.id) or delivery.rejections)
        if delivery.rendering:
            first, *rest = delivery.rendering.rest[len(delivery.posted) - 1 :]
            self._send(delivery, aggregate, [Part(first.text, file=True) if as_file else first, *rest], None, None)
            return 0
        with self._views.snapshot():
            as_of, contents = self._views.head(), read_contents(self._views, aggregate, delivery, now)
        stale_for_ever = aggregate.reason == "progress" and not limits.edits
        if contents.empty or stale_for_ever:
            why = "progress needs a platform that can edit" if stale_for_ever else "it expired, or is no longer news"
            self._attempts.close_attempt()
            self._append([about(aggregate, sent.DeliverySkipped(delivery.id, why))])
            return 0
        late = f"(sent {span(now - delivery.due_at)} late)" if now - delivery.due_at > _LATE else None
        footer = "\n".join(filter(None, (delivery.note, late)))
        # A fifth is left for edits to grow into.
        page = self._page(contents, limits.text * 4 // 5 - len(footer), now)
        if as_file:
            laid_out = parts.lay_out_as_file(page, delivery.error or "")
        else:
            laid_out = (
                parts.lay_out(page, footer, limits.text) if limits.files else [parts.lay_out_as_one(page, footer)]
            )
        silent = _is_silent(delivery, contents)
        rendering = Rendering(as_of, footer, contents.omitted, tuple(laid_out[1:]), silent, self._chat)
        self._send(delivery, aggregate, laid_out, rendering, contents)
        return 0

    def _send(
        self,
        delivery: Delivery,
        aggregate: Aggregate,
        remaining: Sequence[Part],
        rendering: Rendering | None,
        contents: Contents | None,
    ) -> None:
        """Sends the first of the remaining parts. `rendering` and `contents` come with a message's first."""
        part = remaining[0]
        if delivery.maybe_elsewhere and not delivery.posted:
            part = marked_as_repeat(part)
        since = delivery.doubt_since if delivery.in_doubt else None
        envelope = Envelope(
            key=fingerprint((aggregate.flow_id, delivery.id, len(delivery.posted))),
            silent=rendering.silent if rendering else True,
            reply_to=self._anchor(contents) if contents and not delivery.rejections else None,
            doubt=Doubt(since, (self._clock.now() - since).total_seconds()) if since else None,
        )
        self._attempts.attempt(aggregate, delivery)
        try:
            message_id = self._platform.send(part, envelope)
        except PlatformError as error:
            self._failed(delivery, aggregate, error)
            return
        finally:
            self._pacer.spend(self._clock.monotonic())
        self.link.worked()
        self._suspects.delivered(delivery.id)
        receipt = sent.DeliveryConfirmed if len(remaining) == 1 else sent.PartConfirmed
        text = "" if part.file else part.text
        confirmed = receipt(delivery.id, self._name, message_id, fingerprint(remaining[0]), text, part.file, rendering)
        raw = [sent.FallbackDelivered(delivery.id, self._name, message_id)] * (aggregate.raw and len(remaining) == 1)
        again = self._where_to_answer(delivery, aggregate) if len(remaining) == 1 else []
        drafts = (about(aggregate, payload) for payload in (confirmed, *raw))
        self._attempts.record(*drafts, *again, *(contents.pings if contents else ()))

    def _where_to_answer(self, delivery: Delivery, aggregate: Aggregate) -> list[Draft[Any]]:
        """A question that came by SMS, say, is also put where it can be answered, as soon as that works."""
        listening = self._settings.current.platforms.listening
        if aggregate.reason != "ask" or self._name in listening:
            return []
        able = sorted((name for name in delivery.platforms if name in listening), key=lambda name: name in self._down)
        return [Draft(aggregate.source, aggregate.flow_id, AskReoffer(aggregate.id, name, 0)) for name in able[:1]]

    def _failed(self, delivery: Delivery, aggregate: Aggregate, error: PlatformError) -> None:
        """A fault of the platform pauses its queue. A fault of the message steps aside for the others."""
        wait, in_doubt = None, delivery.in_doubt or error.fault == "unknown"
        if error.fault == "rejected":
            log.warning("%s refused message %s: %s", self._name, aggregate.flow_id, error)
            wait = backoff(delivery.rejections, 30, 3600) if delivery.rejections else 0
        elif error.fault == "unknown" and self._suspects.to_blame(delivery.id):
            # It fails while others arrive, so its text is as good as refused, and it goes as a file.
            wait, error = 60, PlatformError("rejected", str(error))
        elif not (error.fault == "unknown" and self._platform.limits.files and self._suspects.start_trial(delivery.id)):
            self._pause(error)
        self._attempts.failure(aggregate, delivery, self._failure(delivery, error, wait, in_doubt=in_doubt))
        # Refused as a file too. It moves once only, or it would go round for ever.
        if error.fault == "rejected" and delivery.rejections and not delivery.note:
            self._attempts.record(*filter(None, [self._moved(delivery, str(error))]))

    def _edit(self, delivery: Delivery, now: datetime) -> None:
        aggregate, limit = self._aggregate(delivery), self._platform.limits.text
        if not self._in_this_chat(delivery):
            gone = sent.DeliveryEdited(delivery.id, self._name, self._views.head(), delivery.posted, _OTHER_CHAT)
            self._attempts.record(about(aggregate, gone))
            return
        with self._views.snapshot():
            as_of, contents = self._views.head(), read_contents(self._views, aggregate, delivery, now)
        footer = delivery.rendering.footer if delivery.rendering else ""
        page = self._page(contents, limit - parts.SLACK - len(footer), now)
        posted, refusal = [], None
        for old, part in zip(delivery.posted, parts.lay_out_again(page, footer, limit, delivery.posted), strict=True):
            posted.append(Posted(old.message_id, fingerprint(part), old.file))
            if posted[-1] == old:
                continue
            try:
                self._platform.edit(old.message_id, part)
                self.link.worked()
            except PlatformError as error:
                if error.fault != "rejected":
                    self._edit_failed(delivery, aggregate, error)
                    return
                refusal = str(error)  # The owner deleted it, say. Trying again would not help.
            finally:
                self._pacer.spend(self._clock.monotonic())
        self._attempts.record(
            about(aggregate, sent.DeliveryEdited(delivery.id, self._name, as_of, tuple(posted), refusal))
        )

    def _correct(self, delivery: Delivery, now: datetime) -> None:
        aggregate = self._aggregate(delivery)
        with self._views.snapshot():
            as_of, contents = self._views.head(), read_contents(self._views, aggregate, delivery, now)
            owed = corrections.owed(self._views, self._settings.current, contents, delivery, now)
        done = sent.DeliveryEdited(delivery.id, self._name, as_of, delivery.posted, f"{self._name} cannot edit")
        if owed and owed.due_at > now:
            done = replace(done, as_of=0, retry_at=owed.due_at)  # So it stays out of date.
        elif owed:
            part = parts.lay_out_as_one(self._page(contents, self._platform.limits.text, now), corrections.NOTE)
            envelope = Envelope(fingerprint((aggregate.flow_id, delivery.id, as_of)))
            try:
                self._platform.send(marked_as_repeat(part) if delivery.error else part, envelope)
            except PlatformError as error:
                self._edit_failed(delivery, aggregate, error)
                return
            done = replace(done, error=None, correction=owed.says)
        self._attempts.record(about(aggregate, done))

    def _edit_failed(self, delivery: Delivery, aggregate: Aggregate, error: PlatformError) -> None:
        if error.fault != "unknown":
            self._pause(error)
            return
        # It waits a tenth of its age, so that one that always fails costs few events.
        age = (self._clock.now() - delivery.due_at).total_seconds()
        wait = min(3600, max(30, age / 10)) if delivery.error else 30
        failure = self._failure(delivery, PlatformError(error.fault, f"an edit failed: {error}"), wait)
        self._attempts.record(about(aggregate, failure))

    def _page(self, contents: Contents, room: int, now: datetime) -> Page:
        settings = self._settings.current
        page = compose(contents, settings, room, now)
        return replace(page, buttons=buttons(contents)) if self._name in settings.platforms.listening else page

    def _anchor(self, contents: Contents) -> str | None:
        incident = contents.items[0].incident if len(contents.items) == 1 and not contents.digest else None
        first = self._views.sent(incident.anchor, self._name) if incident and incident.anchor else None
        return first.posted[0].message_id if first and self._in_this_chat(first) else None

    def _in_this_chat(self, delivery: Delivery) -> bool:
        return delivery.rendering is None or delivery.rendering.chat == self._chat

    def _aggregate(self, delivery: Delivery) -> Aggregate:
        aggregate = self._views.aggregate(delivery.aggregate)
        assert aggregate is not None, "a delivery is appended with its aggregate"
        return aggregate


def _is_silent(delivery: Delivery, contents: Contents) -> bool:
    """An incident may have moved on since the sound was chosen."""
    incidents = [item.incident for item in contents.items if item.incident]
    owed = [incident for incident in incidents if incident.notice]
    if any(incident.status == "open" and incident.severity is Severity.CRITICAL for incident in owed):
        return False
    # An attempt that may have arrived is put right with no sound, if no ping is owed any more.
    only_corrects = len(incidents) == len(contents.items) and not owed and contents.digest is None
    return delivery.silent or (only_corrects and (delivery.in_doubt or delivery.maybe_elsewhere))
