"""Puts a message into the words of its rules' templates, as it is sent. The store keeps the sender's own."""

import logging
from datetime import datetime

from config.settings import Settings
from policy.rules import reworded, rules_of
from policy.severity import before_rules
from policy.wording.contents import Contents, Item

log = logging.getLogger("hushgate")


def with_templates(contents: Contents, settings: Settings, now: datetime) -> Contents:
    if not any(rule.title or rule.text for rule in settings.rules):
        return contents
    failures: set[str] = set()

    def worded(item: Item) -> Item:
        if not (item.incident or item.message).ruling:
            return item
        said = before_rules(settings, item.source, item.message)
        outcome = rules_of(settings).outcome(item.source, said, now if item.incident else item.at)
        message, failed = reworded(outcome, item.source, item.message)
        failures.update(f"in the rule {', '.join(outcome.matched)}, {failure}" for failure in failed)
        return item._replace(message=message, closing=item.closing and reworded(outcome, item.source, item.closing)[0])

    items = list(map(worded, contents.items))
    for failure in sorted(failures):
        log.warning("%s", failure)
    return contents._replace(items=items)
