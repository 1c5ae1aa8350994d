"""The agent's waiting inputs, as ids and counts. This is all of the store that the driver sees."""

import json
import sqlite3
from collections.abc import Sequence


class Backlog:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def oldest(self, limit: int) -> list[int]:
        sql = "SELECT input FROM undecided WHERE lane = 'agent' ORDER BY input LIMIT ?"
        return [input_ for (input_,) in self._db.execute(sql, [limit])]

    def undecided_among(self, inputs: Sequence[int]) -> int:
        sql = "SELECT count(*) FROM undecided WHERE input IN (SELECT value FROM json_each(?))"
        return int(self._db.execute(sql, [json.dumps(inputs)]).fetchone()[0])
