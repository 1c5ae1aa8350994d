"""Sends one part of one message, and records what came of it.

A message that the platform refuses steps aside for the others, and is tried in ever plainer forms: see `_FORMS`.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import partial

from msgspec.structs import replace

from actors.executor.attempts import about
from actors.executor.channel import Channel, SdkError
from actors.executor.pacing import Suspects
from actors.runtime.actor import log
from actors.runtime.backoff import backoff
from config.platforms import CONSOLE
from platforms.base import Doubt, Envelope, GaveWay, PlatformError, marked_as_repeat
from policy import sending
from policy.wording import parts
from policy.wording.contents import Contents
from policy.wording.short_form import short_page
from protocols import deliveries as sent
from protocols.aggregates import Aggregate
from protocols.deliveries import Delivery, Part, Rendering
from protocols.events import Draft, fingerprint
from protocols.files import MAX_FILES
from protocols.inbound import AskReoffer
from protocols.messages import Severity
from protocols.text import span

_LATE = timedelta(minutes=1)
_FORMS = ("text", "file", "file", "short", "bare")
"""Each refusal leads to the next. If even the last is refused, no words are to blame, so it starts over."""
_SECOND_FILE_SECONDS = 30


class Sending:
    def __init__(self, channel: Channel, down: set[str]) -> None:
        self._channel, self._down = channel, down
        self.suspects = Suspects()

    def send_next_part(self, delivery: Delivery, now: datetime) -> None:
        channel, limits = self._channel, self._channel.platform.limits
        aggregate = channel.aggregate(delivery)
        form = "file" if self.suspects.take_trial(delivery.id) else _FORMS[delivery.rejections % len(_FORMS)]
        as_file, shortened = form == "file" and limits.files, form in ("short", "bare")
        if delivery.rendering and not shortened:
            first, *rest = delivery.rendering.rest[len(delivery.posted) - 1 :]
            self._send(delivery, aggregate, [Part(first.text, file=True) if as_file else first, *rest])
            return
        late = f"(sent {span(now - delivery.due_at)} late)" if now - delivery.due_at > _LATE else None
        footer = "\n".join(filter(None, (delivery.note, late)))
        refusal = f"{channel.name} would not take it: {delivery.error}"

        def lay_out(contents: Contents) -> list[Part]:
            if contents.empty and not (delivery.set_aside or delivery.posted):
                return []
            if shortened:
                bare = short_page(contents, refusal, quoting=False)
                page = channel.builder.short_page(contents, refusal) if form == "short" else bare
                return [parts.lay_out_briefly(page)]
            # A fifth is left for edits to grow into.
            page = channel.page(delivery, contents, limits.text * 4 // 5 - len(footer), now)
            if as_file:
                return parts.lay_out_as_file(page, delivery.error or "")
            return parts.lay_out(page, footer, limits.text) if limits.files else [parts.lay_out_as_one(page, footer)]

        if aggregate.reason == "progress" and not (limits.edits or delivery.critical):
            self._skip(delivery, aggregate, "progress needs a platform that can edit")
            return
        as_of, contents, laid_out = channel.builder.build(delivery, aggregate, now, lay_out)
        set_aside = refusal if shortened else None
        if not laid_out:
            self._skip(delivery, aggregate, "it expired, is no longer news, or is held again")
        elif delivery.posted:
            self._send(delivery, aggregate, laid_out, set_aside=set_aside)
        elif (clearance := sending.clear(channel.views, channel.settings.current, contents, delivery, now)).held_back:
            # What is left of the message, if anything, goes at the next step.
            if not channel.attempts.close_attempt():
                channel.attempts.record(clearance.held_back)
        else:
            silent = clearance.silent or _is_silent(delivery, contents)
            rendering = Rendering(as_of, footer, contents.omitted, tuple(laid_out[1:]), silent, channel.chat)
            if (files := channel.attacher.of(delivery, contents)).sent or files.lost:
                told = files.sent + files.lost[:MAX_FILES]
                rendering = replace(rendering, files=told, files_follow=not limits.uploads_with_text)
            self._send(delivery, aggregate, laid_out, rendering, contents, set_aside)

    def _skip(self, delivery: Delivery, aggregate: Aggregate, why: str) -> None:
        self._channel.attempts.close_attempt()
        self._channel.attempts.record(about(aggregate, sent.DeliverySkipped(delivery.id, why)))

    def _send(
        self,
        delivery: Delivery,
        aggregate: Aggregate,
        remaining: Sequence[Part],
        rendering: Rendering | None = None,
        contents: Contents | None = None,
        set_aside: str | None = None,
    ) -> None:
        """Sends the first of the remaining parts. `rendering` and `contents` come with a message's first."""
        channel, part, last = self._channel, remaining[0], len(remaining) == 1
        if delivery.maybe_elsewhere and not delivery.posted:
            part = marked_as_repeat(part)
        since = delivery.doubt_since if delivery.in_doubt else None
        with_text = rendering.files if rendering and not rendering.files_follow else ()
        envelope = Envelope(
            key=fingerprint((aggregate.flow_id, delivery.id, len(delivery.posted))),
            silent=rendering.silent if rendering else True,
            reply_to=self._anchor(contents) if contents and not delivery.rejections else None,
            doubt=Doubt(since, (channel.clock.now() - since).total_seconds()) if since else None,
            severity=contents.severity if contents else Severity.LOW,
            uploads=tuple(channel.attacher.upload(file) for file in with_text if not file.lost),
        )
        channel.attempts.attempt(aggregate, delivery)
        try:
            with channel.calling():
                send = partial(channel.platform.send, part, envelope)
                message_id = channel.giving_way(send, delivery) if envelope.uploads else send()
        except PlatformError as error:
            self._failed(delivery, aggregate, error)
            return
        self.suspects.delivered(delivery.id)
        receipt = sent.DeliveryConfirmed if last else sent.PartConfirmed
        text = "" if part.file else part.text
        outcomes = (
            set_aside and sent.DeliverySetAside(delivery.id, set_aside),
            receipt(delivery.id, channel.name, message_id, fingerprint(remaining[0]), text, part.file, rendering),
            aggregate.raw and last and sent.FallbackDelivered(delivery.id, channel.name, message_id),
        )
        again = self._where_to_answer(delivery, aggregate) if last else []
        drafts = (about(aggregate, outcome) for outcome in outcomes if outcome)
        channel.attempts.record(*drafts, *again, *(contents.pings if contents else ()))

    def _where_to_answer(self, delivery: Delivery, aggregate: Aggregate) -> list[Draft]:
        """A question that came by SMS, say, is also put where it can be answered, as soon as that works."""
        answering = self._channel.settings.current.platforms.answering
        if aggregate.reason != "ask" or self._channel.name in answering:
            return []
        able = sorted((name for name in delivery.platforms if name in answering), key=lambda name: name in self._down)
        return [Draft(aggregate.source, aggregate.flow_id, AskReoffer(aggregate.id, name, 0)) for name in able[:1]]

    def _failed(self, delivery: Delivery, aggregate: Aggregate, error: PlatformError) -> None:
        """A fault of the platform pauses its queue. A fault of the message steps aside for the others."""
        channel, unknown = self._channel, error.fault == "unknown"
        wait, in_doubt = None, delivery.in_doubt or unknown or isinstance(error, SdkError)
        if error.fault == "rejected":
            log.warning("%s refused message %s: %s", channel.name, aggregate.flow_id, error)
            wait = _wait_after_refusal(delivery)
        elif isinstance(error, GaveWay):
            channel.attacher.too_slow.add(delivery.id)
        elif error.spares_sending:
            wait = error.retry_after
        elif unknown and self.suspects.to_blame(delivery.id):
            # It fails while others arrive, so it is as good as refused.
            wait, error = max(60, _wait_after_refusal(delivery)), PlatformError("rejected", str(error))
        elif not (unknown and channel.platform.limits.files and self.suspects.start_trial(delivery.id)):
            channel.pause(error)
        channel.attempts.failure(aggregate, delivery, channel.failure(delivery, error, wait, in_doubt=in_doubt))
        # Refused as a file too. It moves once only, or it would go round for ever.
        if error.fault == "rejected" and delivery.rejections and not delivery.note:
            channel.attempts.record(*filter(None, [self.moved(delivery, str(error))]))

    def moved(self, delivery: Delivery, why: str) -> Draft | None:
        """To the next platform of its route that works. The route turns, so that it can come back if that fails too."""
        route, configured = delivery.platforms, self._channel.settings.current.platforms.configured
        for index, name in enumerate(route):
            if name not in (self._channel.name, CONSOLE) and name in configured and name not in self._down:
                note = f"(sent here because {self._channel.name} failed: {why})"
                return about(
                    self._channel.aggregate(delivery),
                    sent.DeliveryMoved(delivery.id, route[index:] + route[:index], note),
                )
        return None

    def _anchor(self, contents: Contents) -> str | None:
        channel = self._channel
        incident = contents.items[0].incident if len(contents.items) == 1 and not contents.digest else None
        first = channel.views.sent(incident.anchor, channel.name) if incident and incident.anchor else None
        return first.posted[0].message_id if first and channel.holds(first) else None


def _wait_after_refusal(delivery: Delivery) -> float:
    rounds, following = divmod(delivery.rejections + 1, len(_FORMS))
    if following == 0:
        return backoff(rounds, 60, 300 if delivery.critical else 3600)
    # A refusal may be a passing one, and the short form loses words.
    return _SECOND_FILE_SECONDS if _FORMS[following] == _FORMS[following - 1] else 0


def _is_silent(delivery: Delivery, contents: Contents) -> bool:
    """An incident may have moved on since the sound was chosen."""
    if contents.items and contents.digest is None and all(item.expired for item in contents.items):
        return True
    incidents = [item.incident for item in contents.items if item.incident]
    owed = [incident for incident in incidents if incident.notice]
    if any(each.displayed.status == "open" and each.severity is Severity.CRITICAL for each in owed):
        return False
    # An attempt that may have arrived is put right with no sound, if no ping is owed any more.
    only_corrects = 0 < len(incidents) == len(contents.items) and not owed and contents.digest is None
    return delivery.silent or (only_corrects and (delivery.in_doubt or delivery.maybe_elsewhere))
