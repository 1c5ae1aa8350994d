"""An agent's prompts that were settled at its terminal neither shut the phone out nor nag."""

from protocols.events import Draft
from protocols.inbound import AskWithdrawal
from tests.support.timeline import MINUTE


def settled_at_the_terminal(day, text, after):
    day.say(text, kind="ask")
    (asked,) = (each for each in day.views.open_aggregates() if each.reason in ("ask", "not-before"))
    day.wait(after)
    day.simulation.append([Draft("cron", asked.flow_id, AskWithdrawal())])
    day.wait(5)


def test_after_a_busy_spell_the_prompt_that_nobody_settles_still_reaches_the_phone(day):
    for n in range(30):
        settled_at_the_terminal(day, f"Run step {n}?", after=10)
    day.expect(*(f"Run step {n}?" for n in range(5)))
    day.say("Drop the table?", kind="ask")
    day.wait(MINUTE + 1)
    day.expect("Drop the table?")


def test_asking_and_withdrawing_without_end_cannot_nag(day):
    for n in range(30):
        settled_at_the_terminal(day, f"Run step {n}?", after=90)
    day.expect(*(f"Run step {n}?" for n in range(10)), "Too many questions")
