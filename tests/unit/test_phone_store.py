import tempfile
from contextlib import closing

from hypothesis import given, settings
from hypothesis import strategies as st

from actors.runtime.clock import SimulatedClock
from platforms.ntfy.wire import start_after
from platforms.phone_store import PhoneStore
from protocols.deliveries import Part
from tests.support.harness import START

STEPS = st.lists(st.tuples(st.sampled_from(["send", "resend", "edit", "fetch", "restart"]), st.integers(0, 99)))


@settings(max_examples=25)
@given(STEPS)
def test_a_phone_that_goes_on_from_its_last_id_ends_with_each_newest_text_and_no_id_twice(steps):
    with tempfile.TemporaryDirectory() as folder, closing(PhoneStore(folder, SimulatedClock(START))) as store:
        wanted, keys, shown, seen = {}, [], {}, ["all"]
        for number, (step, pick) in enumerate([*steps, ("fetch", 0)]):
            if step == "send":
                keys.append(text := str(number))
                wanted[store.keep("ntfy", text, Part(text), 3, awaited=True).id] = text
            elif step == "resend" and keys:
                store.keep("ntfy", keys[pick % len(keys)], Part("again"), 3, awaited=True)
            elif step == "edit" and keys:
                wanted[id_ := list(wanted)[pick % len(keys)]] = f"edit {number}"
                store.keep_edit("ntfy", id_, Part(wanted[id_]), 2)
            elif step == "restart":
                store.close()
            elif step == "fetch":
                for message in store.after("ntfy", start_after(store, seen[-1], 0), -1):
                    shown[message.first_id] = message.part.text
                    seen.append(message.id)
        assert shown == wanted and len(set(seen)) == len(seen)


def test_only_its_owner_can_read_the_file(tmp_path):
    with closing(PhoneStore(str(tmp_path), SimulatedClock(START))) as store:
        store.add("push", "Pocket", "endpoint", "secret")
        assert {file.stat().st_mode & 0o777 for file in tmp_path.glob("phones.*")} == {0o600}
