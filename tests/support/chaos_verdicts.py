"""Holds each verdict of a chaos run against the phone: what it calls shown is there, and nothing else is."""

from datetime import datetime, timedelta

from tests.support.reading import states_in

_RECORDED_WITHIN = timedelta(minutes=2)
"""A platform's answer is stored a moment later, or once a crashed journal is back."""
_SENT = ("told", "digest", "set-aside")


def check_verdicts(run):
    for flow, body in run.world.accepted:
        if flow:
            verdict = run.gateway.request("GET", f"/v1/flows/{flow}").body["verdict"]
            about = f"verdict: {body} is called {verdict['sentence']!r}"
            assert verdict["outcome"] != "failing", f"{about}, though all is mended"
            check = _check_observation if "evidence" in body else _check_message
            check(run.world, body, verdict, about)


def _at(verdict, at):
    return abs(datetime.fromisoformat(verdict["at"]) - at) <= _RECORDED_WITHIN


def _sent_then(world, verdict, about):
    """The texts that were sent at the verdict's time, with the further parts of those messages."""
    digest, texts, continues = verdict["outcome"] == "digest", [], False
    for shown in world.messages:
        alike = shown.silent == verdict["silent"] and (not digest or "Digest, " in shown.first.text)
        continues = (alike and _at(verdict, shown.at)) or (continues and shown.silent)
        texts += [shown.first.text] * continues
    assert texts, f"{about}, but nothing like it was sent then"
    return texts


def _check_message(world, body, verdict, about):
    mark = body["text"].split()[0]
    if verdict["outcome"] in _SENT:
        assert any(mark in text for text in _sent_then(world, verdict, about)), f"{about}, but it was left out"
    else:
        # The notice of unsent questions quotes the first of them.
        texts = (shown.first.text for shown in world.messages if "Too many questions" not in shown.first.text)
        arrived = any(mark in text for text in texts)
        assert not arrived or "may have arrived" in verdict["sentence"], f"{about}, but it arrived"
        assert verdict["outcome"] == "not-told" or body.get("kind") == "ask", f"{about}, though all is over"


def _check_observation(world, body, verdict, about):
    key, resolved = (body["source"], body["evidence"]["anomalyId"]), body["evidence"]["state"] == "resolved"

    def shows_it(text):
        state = states_in(text).get(key)
        return state is not None and state.startswith(("resolved", "all good")) == resolved

    if verdict["outcome"] in _SENT:
        assert any(map(shows_it, _sent_then(world, verdict, about))), f"{about}, but that message does not show it"
    elif verdict["outcome"] == "edited":
        assert any(_at(verdict, at) and shows_it(part.text) for at, part in world.edits), f"{about}, but no edit did"
    elif not any(words in verdict["sentence"] for words in ("repeats", "may have arrived")):
        pings = (shown.first.text for shown in world.messages if not shown.silent)
        told = [text for text in pings if f"{body['text']}\n" in text and shows_it(text) and "Digest, " not in text]
        assert not told, f"{about}, but a ping had its words: {told}"
