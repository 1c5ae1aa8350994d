"""How each event of a delivery's life changes it."""

from datetime import timedelta

from msgspec.structs import replace

from protocols import deliveries as sent
from protocols.deliveries import Delivery
from protocols.events import Event
from protocols.text import one_line

EDIT_INTERVAL = timedelta(seconds=3)
PROGRESS = (
    sent.DeliveryAttempted
    | sent.DeliveryResumed
    | sent.DeliverySetAside
    | sent.DeliveryFailed
    | sent.DeliveryMoved
    | sent.PartConfirmed
    | sent.DeliveryUnfetched
    | sent.DeliveryFetched
    | sent.DeliverySkipped
    | sent.DeliveryEdited
    | sent.UploadAttempted
    | sent.UploadFinished
)


def advance(delivery: Delivery, event: Event) -> Delivery:
    edit_from = event.recorded_at + EDIT_INTERVAL
    resumptions = delivery.resumptions + 1 if type(event.payload) is sent.DeliveryResumed else 0
    delivery = replace(delivery, resumptions=resumptions)
    match event.payload:
        case sent.DeliveryResumed():
            return delivery
        case sent.DeliverySetAside(error=why):
            return replace(delivery, set_aside=why)
        case sent.DeliveryUnfetched():
            return replace(delivery, unfetched=True)
        case sent.DeliveryFetched():
            return replace(delivery, unfetched=False, fetched_late_at=event.recorded_at)
        case sent.DeliveryAttempted():
            return replace(
                delivery, in_doubt=True, doubt_since=delivery.doubt_since if delivery.in_doubt else event.recorded_at
            )
        case sent.DeliveryMoved() as move:
            # It starts afresh, and whole.
            afresh = Delivery(
                delivery.id, delivery.aggregate, move.platforms, delivery.due_at, delivery.critical, delivery.silent
            )
            maybe_arrived = delivery.maybe_elsewhere or delivery.in_doubt or bool(delivery.posted)
            afresh = replace(afresh, high=delivery.high, source=delivery.source)
            return replace(afresh, note=move.note, maybe_elsewhere=maybe_arrived)
        case sent.DeliveryFailed() as failure:
            rejections = delivery.rejections + (failure.fault == "rejected")
            delivery = replace(delivery, in_doubt=failure.in_doubt, rejections=rejections)
            return replace(delivery, error=failure.error, not_before=failure.retry_at)
        case sent.PartConfirmed() as part:
            rendering = part.rendering or delivery.rendering
            posted = (*delivery.posted, sent.Posted(part.message_id, part.fingerprint, part.file))
            delivery = replace(delivery, in_doubt=False, rejections=0, error=None, posted=posted)
            silent = part.rendering.silent if part.rendering else delivery.silent
            delivery = replace(delivery, gist=delivery.gist or one_line(part.text, 200), silent=silent)
            if not isinstance(part, sent.DeliveryConfirmed):
                return replace(delivery, rendering=rendering)
            delivery = replace(delivery, rendering=rendering and replace(rendering, rest=()))
            if rendering and rendering.files_follow:
                delivery = replace(delivery, uploads=tuple(file for file in rendering.files if not file.lost))
            return replace(delivery, state="sent", sent_at=event.recorded_at, not_before=edit_from)
        case sent.UploadAttempted():
            return replace(delivery, upload_tries=delivery.upload_tries + 1)
        case sent.UploadFinished(error=lost):
            if rendering := delivery.rendering:
                files = (
                    replace(file, lost=lost) if (file,) == delivery.uploads[:1] else file for file in rendering.files
                )
                delivery = replace(delivery, rendering=replace(rendering, files=tuple(files)))
            return replace(delivery, uploads=delivery.uploads[1:], upload_tries=0)
        case sent.DeliveryEdited() as edit:
            rendering = delivery.rendering and replace(delivery.rendering, as_of=edit.as_of)
            if edit.correction is not None:
                delivery = replace(delivery, correction=edit.correction, corrected_at=event.recorded_at)
            delivery = replace(delivery, posted=edit.posted, rendering=rendering, error=None)
            return replace(delivery, not_before=edit.retry_at or edit_from)
    return replace(delivery, state="skipped")
