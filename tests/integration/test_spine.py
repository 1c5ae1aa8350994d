from tests.support.harness import observation
from tests.support.reading import read


def test_an_incident_pings_when_it_opens_and_when_it_resolves(gateway, telegram):
    flow = gateway.send(observation("disk", text="disk is 97% full"))
    for _ in range(5):
        gateway.advance(60)
        gateway.send(observation("disk", text="disk is 97% full"))
    gateway.send(observation("disk", "resolved"))
    gateway.advance(2 * 86400)

    opened, resolved = telegram.pings
    assert "disk — open" in read(opened.first_text)
    assert "disk — resolved" in read(opened.text) and "disk is 97% full" in opened.text
    assert resolved.reply_to == opened.id
    assert "delivery.confirmed" in gateway.kinds(flow)
    assert gateway.audit().ok
