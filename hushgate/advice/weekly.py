"""The program that the gateway runs once a week: settings and the time in, the best advice out."""

import base64
import os
import pickle
import sys
from contextlib import closing
from pathlib import Path

import msgspec

from config.state.folder import DataFolder
from hushgate.advice.advisor import advise
from protocols.advice import PERIOD, Advised
from stream.reports.advice import applied_advice
from stream.schema import open_for_reading
from stream.views.reader import Views


def main() -> None:
    os.nice(19)
    # Only the gateway writes to this pipe. Its file may have changed since it was loaded, so that is not read.
    settings, now = pickle.loads(base64.b64decode(sys.stdin.read()))
    with closing(Views(open_for_reading(DataFolder(Path(settings.data_dir)).store))) as live:
        found, undone = advise(live, now - PERIOD, now, settings, lambda _: None).advice, applied_advice(live).undone
    best = next((each for each in found if each.effect.saved and each.proposal.name not in undone), None)
    sys.stdout.buffer.write(msgspec.json.encode(Advised(best)))


if __name__ == "__main__":
    main()
