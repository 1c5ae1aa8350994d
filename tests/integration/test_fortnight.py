import random
from datetime import timedelta

from policy.model.guard import GROUP_LIFE
from protocols.aggregates import Aggregate
from protocols.deliveries import FallbackDelivered
from tests.support.harness import observation
from tests.support.judging import LONG_LEASE, everything_sent, message

HOUR = 3600


def reluctant(turn):
    """Never closes an aggregate, and always has a note for itself."""
    newest = next((group["aggregate"] for group in turn["openAggregates"]), None)

    def decision(each):
        if each["type"] == "digest":
            return {"verb": "deliver", "words": "A quiet day."}
        if each["type"] == "deadline":
            return {"verb": "aggregate", "action": "extend", "minutes": 90}
        if each.get("severity") == "low":
            return {"verb": "drop" if each["id"] % 2 else "digest"}
        return {"verb": "aggregate", "action": "join" if newest else "open", "aggregate": newest, "minutes": 90}

    decisions = [{"inputs": [each["id"]], "reason": "later", **decision(each)} for each in turn["inputs"]]
    return {"decisions": decisions, "handoff": f"Still waiting at {turn['now']}."}


def test_two_weeks_leave_no_aggregate_open_no_prompt_larger_and_no_call_wasted(start_judged, model, telegram, clock):
    judged, chance = start_judged(heartbeat=LONG_LEASE), random.Random(14)
    model.policy = reluctant
    standing = observation("certificate", text="the certificate expires soon")
    judged.send(standing)
    texts, largest_prompts = [], []
    for day in range(14):
        calls_before = len(model.calls)
        for hour in range(3):
            texts += (batch := [f"job {day}-{hour}-{n} failed" for n in range(chance.randint(1, 4))])
            incident = [observation(f"disk-{day}", "resolved" if hour else "open")] * (hour != 1)
            judged.send(
                [*(message(text, chance.choice("abc")) for text in batch), message("fine", severity="low"), *incident]
            )
            judged.advance(HOUR)
        judged.advance(5 * HOUR)
        assert not judged.views.open_groups(1)

        calls = len(model.calls)
        judged.send([standing] * 20)
        # The machine sleeps through most nights, which spares the test some thousand renewals.
        asleep = 13 * HOUR if day % 7 else 0
        clock.jump(asleep)
        judged.advance(14 * HOUR - asleep)
        assert len(model.calls) == calls
        judged.advance(2 * HOUR)
        largest_prompts.append(max(len(call.prompt) for call in model.calls[calls_before:]))

    # The list of what was last sent fills up in the first days.
    assert max(largest_prompts[7:]) <= 1.05 * max(largest_prompts[:7])
    groups = judged.views.states(Aggregate, "SELECT state FROM aggregates WHERE key = 'group'")
    lives = [group.closed_at - group.opened_at for group in groups]
    assert len(lives) >= 14 and max(lives) <= GROUP_LIFE + timedelta(seconds=1)
    sent = everything_sent(telegram)
    # What a message sums up is in its file, and may be quoted in the message too.
    said = "\n".join(message.text for message in telegram.messages)
    assert all(max(said.count(text), sent.count(text) - said.count(text)) == 1 for text in texts)
    assert sum(ping.text.startswith("Digest") for ping in telegram.pings) == 14
    assert not judged.events(FallbackDelivered) and judged.node("agent").generation == 1
    judged.assert_all_settled()
