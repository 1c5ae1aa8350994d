"""Limits what the model can do in answer to the owner's own messages. No I/O but reads.

Whatever the model says:
- The owner gets a reply.
- Their words go to no sender but that of a message which the turn showed.
- A worker or a sender gets the owner's words, never the model's, so text planted in another input cannot ride along.
"""

from policy.answers import send_to_flows, where_it_went
from policy.decisions import DecisionBuilder
from policy.model.answer import Verdict
from policy.model.briefing import shown_sent
from policy.model.links import adds_a_link
from policy.wording.commands import help_for
from protocols.events import Draft, Event
from protocols.inbound import Answer, OwnerMessage, WorkRequested
from protocols.text import one_line

_EXCHANGES = 8
"""A link in one of the last few is not new."""


def answer_owner(builder: DecisionBuilder, verdict: Verdict, event: Event[OwnerMessage]) -> None:
    text, platform = event.payload.text, event.payload.platform
    shown = shown_sent(builder)
    target = next((aggregate for _, aggregate in shown if aggregate.id == verdict.aggregate), None)
    exchanges = (exchange.payload.text for exchange in builder.views.exchanges(_EXCHANGES))
    known = [text, *exchanges, *(delivery.gist for delivery, _ in shown)]
    builder.rationale = one_line(verdict.reason, 300)
    if verdict.verb == "fanout" and verdict.worker and verdict.worker in builder.settings.workers:
        builder.record(event, "fanout", f"handed to the worker {verdict.worker}")
        builder.receipts.derive(Draft(event.source, event.flow_id, WorkRequested(verdict.worker, text, platform)))
        builder.reply(event, platform, f"Handed to {verdict.worker}.", silent=True, in_conversation=True)
    elif verdict.verb == "route" and target:
        inputs = builder.views.member_events(target.id)
        sources = send_to_flows(builder, inputs, Answer(text, "routed", platform))
        builder.record(event, "route", f"passed on to {one_line(', '.join(sources), 200)}")
        builder.reply(event, platform, where_it_went(builder, inputs, sources), silent=True, in_conversation=True)
    elif (words := (verdict.words or "").strip()) and not adds_a_link(words, known):
        builder.record(event, "deliver", "it answers the owner")
        builder.reply(event, platform, words, in_conversation=True)
    else:
        builder.record(event, "deliver", "overruled, since the owner must get a reply with no new link in it")
        builder.reply(event, platform, f"I have no answer to that.\n\n{help_for(platform)}")
