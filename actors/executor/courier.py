"""Works through one platform's queue, a call at a time. All that it must not forget is in the stream."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import Any

from msgspec.structs import replace

from actors.executor import catch_up, parts
from actors.executor.contents import Contents, read_contents
from actors.executor.pacing import Link, Pacer, Suspects
from actors.executor.pages import buttons, compose
from actors.kit.actor import log
from actors.kit.backoff import backoff
from actors.kit.clock import Clock
from actors.platforms.base import Doubt, Envelope, Platform, PlatformError, marked_as_repeat
from config.platforms import CONSOLE
from config.settings import LiveSettings
from protocols import deliveries as sent
from protocols.aggregates import Aggregate
from protocols.deliveries import Delivery, Page, Part, Posted, Rendering
from protocols.events import Draft, fingerprint
from protocols.text import span
from stream.views import Views

Append = Callable[[Sequence[Draft[Any]]], object]
_MOVED_AT_ONCE = 10_000
_LATE = timedelta(minutes=1)
_SETTLE_SECONDS = 2.0
"""After a gap, overdue timers and the spool get this long to join the catch-up."""


class Courier:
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
        """`down` is shared by all couriers: the platforms that have been given up on for now."""
        self._down = down
        self.link = Link()
        self._name, self._platform, self._views, self._append = name, platform, views, append
        self._settings, self._clock = settings, clock
        self._pacer = Pacer(platform.limits, clock.monotonic())
        self._unrecorded: list[Draft[Any]] = []
        self._settled_at: float | None = None
        self._suspects = Suspects()

    def step(self) -> float | None:
        """Makes one call at most. Returns the seconds until the next, or None if there is nothing to do."""
        self._record()
        self._fail_over()
        if (pause := self.link.paused_until - self._clock.monotonic()) > 0:
            return pause
        if not self.link.connected:
            self._connect()
            return 0
        now = self._clock.now()
        if queued := self._views.queued(self._name, now, self._suspects.lookahead):
            return self._deliver(self._suspects.pick(queued), now)
        self._settled_at = None
        waits = [(retry - now).total_seconds()] if (retry := self._views.next_retry(self._name)) else []
        if outdated := self._views.next_outdated(self._name):
            # Only with a full allowance, so that an edit never delays a ping.
            paced = self._pacer.wait(self._clock.monotonic(), keep=self._platform.limits.burst)
            waits.append(max(paced, ((outdated.not_before or now) - now).total_seconds()))
            if waits[-1] <= 0:
                self._edit(outdated, now)
        return min(waits, default=None)

    def _record(self, *drafts: Draft[Any]) -> None:
        """If the store cannot write, the outcome is kept and offered again: the call is not repeated."""
        self._unrecorded += drafts
        if self._unrecorded:
            self._append(self._unrecorded)
            self._unrecorded = []

    def _fail_over(self) -> None:
        if not self.link.given_up(self._clock.monotonic()):
            self._down.discard(self._name)
            return
        self._down.add(self._name)
        if len(self._settings.current.platforms.configured) > 2:  # Itself and the console are always two.
            queued = self._views.queued(self._name, self._clock.now(), _MOVED_AT_ONCE)
            self._record(*filter(None, (self._moved(delivery, str(self.link.error)) for delivery in queued)))

    def _moved(self, delivery: Delivery, why: str) -> Draft[Any] | None:
        """To the next platform of its route that works. The route turns, so that it can come back if that fails too."""
        route, configured = delivery.platforms, self._settings.current.platforms.configured
        for index, name in enumerate(route):
            if name not in (self._name, CONSOLE) and name in configured and name not in self._down:
                note = f"(sent here because {self._name} failed: {why})"
                return _about(
                    self._aggregate(delivery), sent.DeliveryMoved(delivery.id, route[index:] + route[:index], note)
                )
        return None

    def _connect(self) -> None:
        try:
            self._platform.connect()
        except PlatformError as error:
            self._pause(error)
            for delivery in self._views.queued(self._name, self._clock.now(), 1000):
                if delivery.error is None:
                    failure = sent.DeliveryFailed(
                        delivery.id, self._name, error.fault, str(error), None, delivery.in_doubt
                    )
                    self._unrecorded.append(_about(self._aggregate(delivery), failure))
        else:
            self.link.connected = True
            # With messages waiting, only a delivery shows that it works again.
            if self._views.next_retry(self._name) is None:
                self.link.worked()

    def _pause(self, error: PlatformError) -> None:
        if error.fault != "throttled" and (self.link.error is None or self.link.error.fault != error.fault):
            log.warning("cannot deliver to %s, and will keep trying: %s", self._name, error)
        self.link.failed(error, self._clock.monotonic())

    def _deliver(self, delivery: Delivery, now: datetime) -> float:
        monotonic = self._clock.monotonic()
        if wait := self._pacer.wait(monotonic, keep=0 if delivery.critical else 1):
            return wait
        if catch_up.is_late(delivery, now):
            self._settled_at = self._settled_at or monotonic + _SETTLE_SECONDS
            if monotonic < self._settled_at:
                return self._settled_at - monotonic
            if merged := catch_up.merge(self._views, delivery, now):
                self._append([merged])
                return 0

        aggregate = self._aggregate(delivery)
        if delivery.rendering:
            rest = delivery.rendering.rest[len(delivery.posted) - 1 :]
            self._send(delivery, aggregate, rest, None, None)
            return 0
        with self._views.snapshot():
            as_of, contents = self._views.head(), read_contents(self._views, aggregate, delivery, now)
        if contents.empty:
            self._append([_about(aggregate, sent.DeliverySkipped(delivery.id, "it expired, or is no longer news"))])
            return 0
        late = f"(sent {span(now - delivery.due_at)} late)" if now - delivery.due_at > _LATE else None
        footer = "\n".join(filter(None, (delivery.note, late)))
        limit = self._platform.limits.text
        # A fifth is left for edits to grow into.
        page = self._page(contents, limit * 4 // 5 - len(footer), now)
        if delivery.rejections:
            laid_out = parts.lay_out_as_file(page, delivery.error or "")
        else:
            laid_out = parts.lay_out(page, footer, limit)
        rendering = Rendering(as_of, footer, contents.omitted, tuple(laid_out[1:]))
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
        if delivery.rejections and delivery.posted:
            part = Part(part.text, file=True)
        if delivery.maybe_elsewhere and not delivery.posted:
            part = marked_as_repeat(part)
        since = delivery.doubt_since if delivery.in_doubt else None
        envelope = Envelope(
            key=fingerprint((aggregate.flow_id, delivery.id, len(delivery.posted))),
            silent=delivery.silent or bool(delivery.posted),
            reply_to=self._anchor(contents) if contents and not delivery.rejections else None,
            doubt=Doubt(since, (self._clock.now() - since).total_seconds()) if since else None,
        )
        self._append([_about(aggregate, sent.DeliveryAttempted(delivery.id, self._name))])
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
        self._record(
            *(_about(aggregate, payload) for payload in (confirmed, *raw)), *(contents.pings if contents else ())
        )

    def _failed(self, delivery: Delivery, aggregate: Aggregate, error: PlatformError) -> None:
        """A fault of the platform pauses its queue. A fault of the message steps aside for the others."""
        wait, fault = None, error.fault
        if error.fault == "rejected":
            log.warning("%s refused message %s: %s", self._name, aggregate.flow_id, error)
            wait = backoff(delivery.rejections, 30, 3600) if delivery.rejections else 0
        elif error.fault == "unknown" and self._suspects.to_blame(delivery.id):
            # It fails while others arrive, so its text is as good as refused, and it goes as a file.
            wait, fault = 60, "rejected"
        else:
            self._pause(error)
        retry_at = None if wait is None else self._clock.now() + timedelta(seconds=wait)
        in_doubt = delivery.in_doubt or error.fault == "unknown"
        self._record(
            _about(aggregate, sent.DeliveryFailed(delivery.id, self._name, fault, str(error), retry_at, in_doubt))
        )
        # Refused as a file too. It moves once only, or it would go round for ever.
        if fault == "rejected" and delivery.rejections and not delivery.note:
            self._record(*filter(None, [self._moved(delivery, str(error))]))

    def _edit(self, delivery: Delivery, now: datetime) -> None:
        aggregate, limit = self._aggregate(delivery), self._platform.limits.text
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
            except PlatformError as error:
                if error.fault != "rejected":
                    self._edit_failed(delivery, aggregate, error)
                    return
                refusal = str(error)  # The owner deleted it, say. Trying again would not help.
            finally:
                self._pacer.spend(self._clock.monotonic())
        self._record(_about(aggregate, sent.DeliveryEdited(delivery.id, self._name, as_of, tuple(posted), refusal)))

    def _edit_failed(self, delivery: Delivery, aggregate: Aggregate, error: PlatformError) -> None:
        if error.fault != "unknown":
            self._pause(error)
            return
        retry_at = self._clock.now() + timedelta(seconds=30)
        self._record(
            _about(
                aggregate,
                sent.DeliveryFailed(delivery.id, self._name, error.fault, f"an edit failed: {error}", retry_at),
            )
        )

    def _page(self, contents: Contents, room: int, now: datetime) -> Page:
        settings = self._settings.current
        page = compose(contents, settings, room, now)
        return replace(page, buttons=buttons(contents)) if self._name in settings.platforms.listening else page

    def _anchor(self, contents: Contents) -> str | None:
        incident = contents.items[0].incident if len(contents.items) == 1 and not contents.digest else None
        first = self._views.sent(incident.anchor, self._name) if incident and incident.anchor else None
        return first.posted[0].message_id if first else None

    def _aggregate(self, delivery: Delivery) -> Aggregate:
        aggregate = self._views.aggregate(delivery.aggregate)
        assert aggregate is not None, "a delivery is appended with its aggregate"
        return aggregate


def _about(aggregate: Aggregate, payload: object) -> Draft[Any]:
    return Draft(aggregate.source, aggregate.flow_id, payload, aggregate.id)
