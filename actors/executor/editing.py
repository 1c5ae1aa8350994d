"""Keeps sent messages true: edits them, or sends a correction on a platform that cannot edit. Pings always go first."""

from datetime import datetime

from msgspec.structs import replace

from actors.executor.attempts import about
from actors.executor.channel import Channel
from platforms.base import Envelope, PlatformError, marked_as_repeat
from policy import corrections
from policy.wording import parts
from policy.wording.contents import Contents
from protocols.aggregates import Aggregate
from protocols.deliveries import Delivery, DeliveryEdited, Part, Posted
from protocols.events import fingerprint

_OTHER_CHAT = "it was sent by another bot, or to another owner"


class Editor:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._paused_until = 0.0

    def step(self, now: datetime) -> float | None:
        """Updates one message at most. Returns the seconds until the next, or None if all are up to date."""
        channel = self._channel
        if (outdated := channel.views.next_outdated(channel.name)) is None:
            return None
        limits, monotonic = channel.platform.limits, channel.clock.monotonic()
        wait = max(
            # Only with a full allowance, so that an edit never delays a ping.
            channel.pacer.wait(monotonic, keep=limits.burst),
            self._paused_until - monotonic,
            ((outdated.not_before or now) - now).total_seconds(),
        )
        if wait <= 0:
            aggregate = channel.aggregate(outdated)
            try:
                done = (self._edit if limits.edits else self._correct)(outdated, aggregate, now)
            except PlatformError as error:
                self._failed(outdated, aggregate, error)
            else:
                channel.attempts.record(about(aggregate, done))
        return wait

    def _edit(self, delivery: Delivery, aggregate: Aggregate, now: datetime) -> DeliveryEdited:
        channel, limit = self._channel, self._channel.platform.limits.text
        if not channel.holds(delivery):
            return DeliveryEdited(delivery.id, channel.name, channel.views.head(), delivery.posted, _OTHER_CHAT)
        footer = delivery.rendering.footer if delivery.rendering else ""
        # The short form takes the last text's place. What arrived before that stays.
        first = max(n for n, old in enumerate(delivery.posted) if not old.file) if delivery.set_aside else 0
        editable = delivery.posted[first : first + 1] if delivery.set_aside else delivery.posted

        def lay_out(contents: Contents) -> list[Part]:
            page = channel.page(delivery, contents, limit - parts.SLACK - len(footer), now)
            return parts.lay_out_again(page, footer, limit, editable)

        as_of, _, laid_out = channel.builder.build(delivery, aggregate, now, lay_out)
        posted, refusal = list(delivery.posted), None
        for index, (old, part) in enumerate(zip(editable, laid_out, strict=True), first):
            posted[index] = Posted(old.message_id, fingerprint(part), old.file)
            if posted[index] == old:
                continue
            try:
                with channel.calling():
                    channel.platform.edit(old.message_id, part)
            except PlatformError as error:
                if error.fault != "rejected":
                    raise
                refusal = str(error)  # The owner deleted it, say. Trying again would not help.
        return DeliveryEdited(delivery.id, channel.name, as_of, tuple(posted), refusal)

    def _correct(self, delivery: Delivery, aggregate: Aggregate, now: datetime) -> DeliveryEdited:
        channel = self._channel

        def lay_out(contents: Contents) -> tuple[corrections.Correction, Part] | None:
            if owed := corrections.owed(channel.views, channel.settings.current, contents, delivery, now):
                page = channel.page(delivery, contents, channel.platform.limits.text, now)
                return owed, parts.lay_out_as_one(page, corrections.NOTE)
            return None

        as_of, contents, correction = channel.builder.build(delivery, aggregate, now, lay_out)
        done = DeliveryEdited(delivery.id, channel.name, as_of, delivery.posted, f"{channel.name} cannot edit")
        if correction is None:
            return done
        owed, part = correction
        if owed.due_at > now:
            return replace(done, as_of=0, retry_at=owed.due_at)  # So it stays marked as out of date.
        envelope = Envelope(fingerprint((aggregate.flow_id, delivery.id, as_of)), severity=contents.severity)
        with channel.calling():
            channel.platform.send(marked_as_repeat(part) if delivery.error else part, envelope)
        return replace(done, error=None, correction=owed.says)

    def _failed(self, delivery: Delivery, aggregate: Aggregate, error: PlatformError) -> None:
        channel = self._channel
        if error.spares_sending:
            self._paused_until = channel.clock.monotonic() + error.retry_after
        elif error.fault not in ("unknown", "rejected"):
            channel.pause(error)
        else:
            # It waits a tenth of its age, so that one that always fails costs few events.
            age = (channel.clock.now() - delivery.due_at).total_seconds()
            wait = min(3600, max(30, age / 10)) if delivery.error else 30
            failure = channel.failure(delivery, PlatformError(error.fault, f"an edit failed: {error}"), wait)
            channel.attempts.record(about(aggregate, failure))
