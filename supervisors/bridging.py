"""The bridge's actors, by mode."""

from actors.bridge.actor import Bridge
from actors.bridge.outlets import Channel, Inngest, Results
from actors.runtime.services import Services
from replay.shadow_mode import ShadowMode
from supervisors.restarts import Leaf


def bridge_actors(services: Services) -> list[Leaf]:
    config = services.settings.current.bridge
    actors = (
        ("bridge-results", Results, config.work_lists and config.max_results),
        ("bridge-channel", Channel, config.emits),
        ("bridge-inngest", Inngest, config.emits and config.inngest_url),
        # With `bridge.mode: own` too: the mode may have changed with observations still undecided.
        ("bridge-rehearsal", ShadowMode, True),
        ("bridge", Bridge, True),
    )
    return [Leaf(name, actor, (services,)) for name, actor, wanted in actors if wanted]
