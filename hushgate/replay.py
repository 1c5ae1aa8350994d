"""What a config would have sent for a file of messages."""

from collections.abc import Iterable
from contextlib import closing
from datetime import datetime, timedelta
from itertools import groupby
from operator import itemgetter

import msgspec

from config.settings import Settings
from protocols import intake
from protocols.intake import BadInput, Body, Submission, Time
from protocols.reports import Replay
from supervisors.simulation import Simulation


class _Line(Body, kw_only=True):
    at: Time


def read_lines(lines: Iterable[bytes]) -> list[tuple[datetime, Submission]]:
    decoder = msgspec.json.Decoder(_Line)
    timed = []
    for number, text in enumerate(lines, 1):
        if text.strip(b" \t\r\n\xef\xbb\xbf"):
            try:
                line = intake.decode(text, decoder)
                timed.append((intake.in_range(line.at, "$", "at"), intake.submission(line)))
            except BadInput as error:
                whole_document = text.strip() == b"{" or text.lstrip().startswith(b"[")
                hint = "; write one object a line, as `jq -c` does" if whole_document else ""
                raise BadInput(f"line {number}: {error}{hint}") from None
    # Logs that were joined from several hosts are rarely in order.
    return sorted(timed, key=itemgetter(0))


def replay(timed: list[tuple[datetime, Submission]], settings: Settings) -> Replay:
    if not timed:
        return Replay(0, 0, 0, [])
    with closing(Simulation(settings, timed[0][0])) as simulation:
        for at, group in groupby(timed, key=itemgetter(0)):
            simulation.run_until(at)
            simulation.receive([submission for _, submission in group])
        simulation.run_out()
    messages = simulation.recorder.messages
    days = max(1.0, (timed[-1][0] - timed[0][0]) / timedelta(days=1))
    return Replay(len(timed), sum(message.ping for message in messages), round(days, 2), messages)
