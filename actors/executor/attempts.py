"""Records each call to a platform in the stream: the attempt before it, and its outcome after."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from protocols.aggregates import Aggregate
from protocols.deliveries import Delivery, DeliveryAttempted, DeliveryFailed
from protocols.events import Draft

Append = Callable[[Sequence[Draft]], object]


class AttemptLog:
    """A failure that only repeats the last is withheld, so that an outage costs a few events and not two a retry.

    Its attempt stays open in the stream meanwhile, and covers the retries: after a crash the message is in doubt.
    """

    def __init__(self, append: Append) -> None:
        self._append = append
        self._unrecorded: list[Draft] = []
        self._withheld: Draft[DeliveryFailed] | None = None

    def record(self, *drafts: Draft) -> None:
        """If the store cannot write, the outcome is kept and offered again: the call is not repeated."""
        self._unrecorded += drafts
        if self._unrecorded:
            self._append(self._unrecorded)
            self._unrecorded = []

    def close_attempt(self) -> bool:
        """Writes what is withheld, before something else reads the delivery. Returns whether there was any."""
        withheld, self._withheld = self._withheld, None
        self.record(*filter(None, [withheld]))
        return withheld is not None

    def as_it_stands(self, delivery: Delivery) -> Delivery:
        failure = self._withheld and self._withheld.payload
        return replace(delivery, in_doubt=failure.in_doubt) if failure and failure.delivery == delivery.id else delivery

    def attempt(self, aggregate: Aggregate, delivery: Delivery) -> None:
        if self._withheld and self._withheld.payload.delivery == delivery.id:
            self._withheld = None
            return
        self.close_attempt()
        self._append([about(aggregate, DeliveryAttempted(delivery.id, delivery.platforms[0]))])

    def failure(self, aggregate: Aggregate, delivery: Delivery, failure: DeliveryFailed) -> None:
        if failure.error == delivery.error and failure.retry_at is None:
            self._withheld = about(aggregate, failure)
        else:
            self.record(about(aggregate, failure))


def about[P](aggregate: Aggregate, payload: P) -> Draft[P]:
    return Draft(aggregate.source, aggregate.flow_id, payload, aggregate.id)
