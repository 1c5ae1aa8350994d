"""Turns a delivery into the parts to send, so that no one message can jam its platform.

A message whose building raises is set aside, and from then on goes in a short form that names what it was about.
Building can also kill the process, by running out of memory, say. So a message that has outlived a sender is marked
in the stream before it is built again, and the third sender to find it sets it aside.
"""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from actors.executor.attempts import AttemptLog, about
from actors.runtime.actor import log
from config.settings import LiveSettings
from policy.templating import with_templates
from policy.wording.contents import Contents, read_contents, read_outline
from policy.wording.pages import buttons, compose
from policy.wording.short_form import short_page
from protocols.aggregates import Aggregate
from protocols.deliveries import Button, Delivery, DeliveryResumed, DeliverySetAside, Page
from protocols.phones import OPEN_PAGE
from stream.views.reader import Views

_MAX_RESUMPTIONS = 2


class SetAside(Exception):
    """The stream now says so. Read the delivery again."""


class Built[T](NamedTuple):
    as_of: int
    contents: Contents
    result: T


class Builder:
    def __init__(self, platform: str, views: Views, attempts: AttemptLog, settings: LiveSettings, now: datetime):
        self._platform, self._views, self._attempts, self._settings = platform, views, attempts, settings
        self._started_at, self._head_at_start = now, views.head()
        self._resumed: set[int] = set()

    def build[T](
        self, delivery: Delivery, aggregate: Aggregate, now: datetime, lay_out: Callable[[Contents], T]
    ) -> Built[T]:
        """Reads the contents and gives them to `lay_out`, all at one moment of the stream."""
        if delivery.set_aside:
            with self._views.snapshot():
                contents = self._outline(delivery, aggregate)
                return Built(self._views.head(), contents, lay_out(contents))
        with self._guarded(delivery, aggregate), self._views.snapshot():
            contents = with_templates(read_contents(self._views, aggregate, delivery, now), self._settings.current, now)
            return Built(self._views.head(), contents, lay_out(contents))

    def page(self, delivery: Delivery, contents: Contents, room: int, now: datetime) -> Page:
        if delivery.set_aside:
            return self.short_page(contents, delivery.set_aside)
        return self._with_buttons(compose(contents, self._settings.current, room, now), contents)

    def short_page(self, contents: Contents, why: str) -> Page:
        page = short_page(contents, why)
        return self._with_buttons(page, contents) if contents.items else page

    def _with_buttons(self, page: Page, contents: Contents) -> Page:
        platforms, aggregate = self._settings.current.platforms, contents.aggregate
        if self._platform not in platforms.answering:
            return page
        # Where nothing can be typed, a question with no choices is answered on the web page.
        on_page = self._platform in platforms.hosted and aggregate.reason == "ask" and not aggregate.closed_at
        # A notification has room for three buttons, and no place for the offers that a fourth leads to.
        shown = buttons(contents, in_chat=self._platform not in platforms.hosted)
        return replace(page, buttons=shown or ((Button("Answer", OPEN_PAGE),) if on_page else ()))

    def _outline(self, delivery: Delivery, aggregate: Aggregate) -> Contents:
        try:
            return read_outline(self._views, aggregate, delivery)
        except sqlite3.OperationalError:
            raise
        except Exception:
            log.exception("cannot read what message %s is about", aggregate.flow_id)
            return Contents(aggregate, [], None, (), [], [])

    @contextmanager
    def _guarded(self, delivery: Delivery, aggregate: Aggregate) -> Iterator[None]:
        # A catch-up has a new id, but is due when its oldest member was.
        inherited = delivery.id <= self._head_at_start or delivery.due_at < self._started_at
        if inherited and delivery.id not in self._resumed:
            if delivery.resumptions >= _MAX_RESUMPTIONS:
                raise self._set_aside(delivery, aggregate, "hushgate stopped each time that it tried to write it")
            self._resumed.add(delivery.id)  # First, since a write that fails is offered again by itself.
            self._attempts.record(about(aggregate, DeliveryResumed(delivery.id)))
        try:
            yield
        except sqlite3.OperationalError:  # The store's trouble, not this message's.
            raise
        except Exception as error:
            log.exception("cannot build message %s", aggregate.flow_id)
            why = f"hushgate failed to write it ({type(error).__name__})"
        else:
            return
        raise self._set_aside(delivery, aggregate, why)

    def _set_aside(self, delivery: Delivery, aggregate: Aggregate, why: str) -> SetAside:
        self._attempts.close_attempt()
        self._attempts.record(about(aggregate, DeliverySetAside(delivery.id, why)))
        return SetAside()
