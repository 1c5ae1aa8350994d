"""Routing over random sequences of taps, replies, reactions, withdrawals and time, on the real store."""

from contextlib import closing
from datetime import timedelta

from hypothesis import given
from hypothesis import strategies as st

from actors.scheduler import due
from config.settings import Settings
from config.values import Zone
from policy.decisions import DecisionBuilder
from policy.router.routing import route
from policy.rules_judge import decide
from protocols.deliveries import DeliveryConfirmed, DeliveryRequested, Rendering
from protocols.events import Decision, Draft, Origin
from protocols.inbound import Answer, AskClosed, AskWithdrawal, Inbound, button_data
from protocols.messages import Message
from protocols.record import GATEWAY
from stream.store import Commit, Generation, LostRace, Store
from stream.views.reader import Views
from tests.support.harness import START

SETTINGS = Settings(data_dir="unused", timezone=Zone("UTC"))
CHOICES = {"confirm": ("yes", "no"), "alike": ("Go", "go", "👍"), "free": ()}
ENDS = START + timedelta(minutes=10)

flows = st.sampled_from(list(CHOICES))
words = st.sampled_from(["yes", "YES", " no ", "go", "GO", "👍", "yes please", "0", ""]) | st.text(max_size=3)
mostly = st.sampled_from([True, True, True, False])
acts = st.one_of(
    st.tuples(st.just("tap"), flows, st.sampled_from(["0", "1", "2", "3", "-1", "ack"]), mostly, st.just(True)),
    st.tuples(st.sampled_from(["message", "reaction"]), flows, words, mostly, mostly),
)
steps = st.lists(
    st.one_of(
        acts.map(lambda act: ("inbound", *act)),
        acts.map(lambda act: ("inbound", *act)),
        st.tuples(st.just("withdraw"), flows),
        st.tuples(st.sampled_from(["route", "judge", "race", "wait"])),
    ),
    min_size=3,
    max_size=25,
)


class World:
    """Three open questions. The router and the agent run only when a step says so."""

    def __init__(self, store):
        self.store, self.views, self.now = store, Views(store.db), START
        self.append(
            [Draft("ci", flow, Message("?", kind="ask", choices=c, expires_at=ENDS)) for flow, c in CHOICES.items()]
        )
        self.judge()
        self.asks = {}
        for event in self.all(DeliveryRequested):
            self.asks[event.flow_id] = self.views.aggregate(event.payload.aggregate)
            sent = DeliveryConfirmed(event.sequence, "chat", event.flow_id, "", rendering=Rendering(0, "", (), ()))
            self.append([Draft("ci", event.flow_id, sent, event.aggregate)])

    def append(self, drafts, read_at=None):
        commit = Commit(drafts, Origin("test", "test", "test"), Generation("test"), read_at)
        (outcome,) = self.store.append([commit], self.now).outcomes
        assert isinstance(outcome, list | LostRace)

    def all(self, kind):
        return [event for event in self.views.select_events("SELECT body FROM events") if type(event.payload) is kind]

    def inbound(self, kind, flow, text, by_owner, addressed):
        text, id_ = button_data(self.asks[flow], text) if kind == "tap" else text, str(self.views.head())
        fields = {"kind": kind, "by_owner": by_owner, "addressed": addressed, "text": text, "target": flow}
        self.append([Draft(GATEWAY, id_, Inbound(platform="chat", id=id_, author="1", **fields))])

    def withdraw(self, flow):
        self.append([Draft("ci", flow, AskWithdrawal())])

    def wait(self):
        self.now += timedelta(minutes=5)
        self.append(due(self.views, self.now))

    def _routed(self):
        builder = DecisionBuilder(self.views, SETTINGS, self.now, "router")
        for event in self._inbound_waiting()[:1]:
            route(builder, event, model=False, problems=list)
        return builder.receipts.drafts(), self.views.head()

    def _inbound_waiting(self):
        return [event for event in self.views.undecided("router", 1000) if isinstance(event.payload, Inbound)]

    def route(self):
        self.append(*self._routed())

    def judge(self):
        self.append(decide(self.views, self.views.undecided("agent", 1000), SETTINGS, self.now), self.views.head())

    def race(self):
        """The agent writes between the router's reading and its writing."""
        routed = self._routed()
        self.judge()
        self.append(*routed)

    def play(self, steps):
        for name, *arguments in steps:
            getattr(self, name)(*arguments)
        while self._inbound_waiting():
            self.route()
        for step in (self.wait, self.wait, self.judge):
            step()


def could_answer(world, event, flow):
    """What this event says, if it is an answer to that question. Written apart from the router's own rules."""
    inbound, choices = event.payload, CHOICES[flow]
    if not (inbound.by_owner and inbound.addressed and inbound.target == flow and event.recorded_at < ENDS):
        return None
    if inbound.kind == "tap":
        return {button_data(world.asks[flow], str(n)): choice for n, choice in enumerate(choices)}.get(inbound.text)
    said = inbound.text.strip()
    if not choices:
        return said or None
    if inbound.kind == "reaction":
        return None
    return said if said in choices else said.lower() if said.lower() in ("yes", "no") and flow == "confirm" else None


@given(steps)
def test_a_question_ends_exactly_once_and_only_the_owner_s_first_valid_answer_settles_it(steps):
    with closing(Store("")) as store:
        world = World(store)
        world.play(steps)

        for flow, choices in CHOICES.items():
            (end,) = [event.payload for event in world.all(Answer) + world.all(AskClosed) if event.flow_id == flow]
            if isinstance(end, Answer):
                valid = filter(None, (could_answer(world, event, flow) for event in world.all(Inbound)))
                assert end.answer == next(valid, None) and (not choices or end.answer in choices)


@given(st.lists(acts, min_size=1, max_size=12))
def test_a_valid_answer_in_time_always_gets_home_and_every_tap_is_told_something(acts):
    with closing(Store("")) as store:
        world = World(store)
        world.play(("inbound", *act) for act in acts)

        inbound = world.all(Inbound)
        answerable = {flow for flow in CHOICES if any(could_answer(world, event, flow) for event in inbound)}
        assert {event.flow_id for event in world.all(Answer)} == answerable
        told = {input_ for event in world.all(Decision) if event.payload.told for input_ in event.payload.inputs}
        assert {event.sequence for event in inbound if event.payload.kind == "tap"} <= told
