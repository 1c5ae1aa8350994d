"""Stores on a log in a real Redis, with no gateway around them."""

from contextlib import ExitStack, closing

from config.state.folder import DataFolder
from stream.retention import view_tables
from stream.schema import open_for_reading
from stream.standby.redis_log import Holder, RedisLog
from stream.standby.replica import Replica, upload
from stream.standby.term import Term
from stream.store import Store

PREFIX = "test:hushgate"


def contents(db):
    return {table: sorted(db.execute(f"SELECT * FROM {table}"), key=repr) for table in ["events", *view_tables(db)]}


class SharedStore:
    """One host. On entry it owns the log."""

    def __init__(self, redis, path):
        self.redis, self.folder = redis, DataFolder(path)
        self.folder.create()
        self._resources = ExitStack()
        self.log = self._resources.enter_context(closing(RedisLog(redis.url, PREFIX)))
        self._terms = 0

    def __enter__(self):
        self.take_over()
        return self

    def __exit__(self, *exception):
        self._resources.close()

    def another(self, name):
        """A second host, which has yet to follow."""
        other = SharedStore(self.redis, self.folder.path / name)
        self._resources.push(other)
        return other

    def catch_up(self):
        """Returns how its store then stands, and its position."""
        with closing(Replica(self.folder, self.log)) as replica:
            while (standing := replica.follow(self.log.state(), lambda: True)) == "behind":
                pass
            self.rescued = list(replica.rescue()) if standing == "level" else []
            return standing, replica.position

    def take_over(self):
        (standing, position), state = self.catch_up(), self.log.state()
        self._terms += 1
        holder = Holder("host", "url", str(self.folder.path), self._terms)
        term = Term(self.log, holder, 300, state.position, position, lambda: None)
        self.term = self._resources.enter_context(closing(term))
        if standing == "ahead":
            with closing(Replica(self.folder, self.log)) as replica:
                upload(self.folder, self.log, holder, lambda: True, replica.id_for_restart(state))
        self.store = self._resources.enter_context(closing(Store(self.folder.store, term)))

    def trim(self):
        upload(self.folder, self.log, self.term.holder, lambda: True, "")

    def lose_lease(self):
        self.redis.client.delete(f"{PREFIX}:lease")

    @property
    def db(self):
        return self._resources.enter_context(closing(open_for_reading(self.folder.store)))

    def follower(self):
        other = self.another("follower")
        assert other.catch_up()[0] == "level"
        return other.db
