"""Starts a timeline's gateway again on the same store."""

from replay.simulation import Simulation
from tests.support.timeline import settings_for


def restart(timeline, **config):
    """With this config in place of the old one. To the deciders, a reload is the same."""
    timeline.settings = settings_for(**config)
    simulation = Simulation(timeline.settings, timeline.now, timeline.phone, store=timeline.simulation._store)
    timeline.simulation, timeline.views, timeline.phone.clock = simulation, simulation.views, simulation.clock
