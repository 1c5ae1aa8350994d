"""A store of an earlier format opens whole."""

import re
from contextlib import closing

from stream import migrations
from stream.store import Store


def schema(db):
    """Each table, index and view as SQLite keeps it, with no comments, spaces or quotes."""
    rows = db.execute("SELECT name, sql FROM sqlite_master WHERE sql IS NOT NULL")
    return {name: _constraints_last(re.sub(r'--.*|[\s"]', "", sql)) for name, sql in rows}


def _constraints_last(sql):
    """ALTER may put a column on either side of a table's constraints."""
    constraint = r",(?:PRIMARYKEY|UNIQUE)\([^)]*\)"
    return re.sub(constraint, "", sql), re.findall(constraint, sql)


def test_an_upgraded_store_has_the_schema_of_a_fresh_one():
    with closing(migrations.empty_store(1)) as old, closing(Store("")) as fresh:
        migrations.migrate(old)
        assert schema(old) == schema(fresh.db)
        assert migrations.format_of(old) == migrations.format_of(fresh.db)
