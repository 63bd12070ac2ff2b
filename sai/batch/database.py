"""What workers share besides the queue: who is alive, what has been spent, and whose turn it is to ask the model."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from sai.batch.scratch import is_running
from sai.core.errors import ConfigError, SaiError
from sai.core.places import project_key, state_folder
from sai.core.text import one_line

_CREATE = """CREATE TABLE IF NOT EXISTS sai_batch_v1
(name TEXT PRIMARY KEY, spent DOUBLE PRECISION NOT NULL, last_turn DOUBLE PRECISION NOT NULL)"""
_TAKE_TURN = """UPDATE sai_batch_v1
SET last_turn = CASE WHEN last_turn + :gap > :now THEN last_turn + :gap ELSE :now END
WHERE name = :name RETURNING last_turn"""
# With these, the server drops a vanished machine's connection, and so its lock, in about a minute.
_KEEPALIVE = "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3"


def database_url(given: str | None, tasks_file: Path) -> sa.URL:
    """The database that was given, or else an SQLite file of this tasks file's own."""
    if not given:
        return sa.URL.create("sqlite", database=str(state_folder("batch") / f"{project_key(tasks_file)}.sqlite"))
    try:
        url = sa.make_url(given)
    except sa.exc.ArgumentError, ValueError:
        url = None
    # An @ in the password would leave its tail in the host's name, which errors quote.
    if not url or url.get_backend_name() not in ("postgres", "postgresql") or not url.database or "@" in str(url.host):
        raise ConfigError("the database must be postgresql://USER:PASSWORD@HOST/NAME, with the password %-encoded")
    return url.set(drivername="postgresql+psycopg")


class Database:
    """`name` is the batch's. Any thread may use it."""

    def __init__(self, url: sa.URL, name: str) -> None:
        self.url = url
        self.name = name
        self._shared = url.get_backend_name() == "postgresql"
        self._engine = sa.create_engine(url, connect_args={"connect_timeout": 10} if self._shared else {"timeout": 30})

    @contextmanager
    def joined(self, worker: str) -> Iterator[Callable[[str], bool]]:
        """Be a live worker. Gives the test of whether another is."""
        try:
            with self._engine.begin() as connection:
                connection.execute(
                    sa.text("SELECT pg_advisory_xact_lock(0)" if self._shared else "PRAGMA journal_mode=WAL")
                )
                connection.execute(sa.text(_CREATE))
            self._run("INSERT INTO sai_batch_v1 VALUES (:name, 0, 0) ON CONFLICT DO NOTHING RETURNING 0")
            if not self._shared:
                yield is_running
                return
            with self._engine.connect().execution_options(isolation_level="AUTOCOMMIT") as life:
                life.exec_driver_sql(_KEEPALIVE)
                life.execute(sa.select(sa.func.pg_advisory_lock(_lock(worker))))
                yield lambda other: not life.scalar(sa.select(sa.func.pg_try_advisory_xact_lock_shared(_lock(other))))
        except sa.exc.DBAPIError as error:
            raise self._failure(error) from None
        finally:
            self._engine.dispose()

    def spent(self) -> float:
        """In dollars, by all workers and over all runs of this batch."""
        return self._run("SELECT spent FROM sai_batch_v1 WHERE name = :name")

    def charge(self, cost: float) -> None:
        """Add to what the batch has spent."""
        self._run("UPDATE sai_batch_v1 SET spent = spent + :cost WHERE name = :name RETURNING spent", cost=cost)

    def take_turn(self, gap: float) -> float:
        """Book a request `gap` seconds after the last that anyone booked. Returns the seconds until then."""
        return self._run(_TAKE_TURN, gap=gap, now=time.time()) - time.time()

    def _run(self, statement: str, **values: float) -> float:
        try:
            with self._engine.begin() as connection:
                return float(connection.scalar(sa.text(statement), {"name": self.name, **values}) or 0)
        except sa.exc.DBAPIError as error:
            raise self._failure(error) from None

    def _failure(self, error: sa.exc.DBAPIError) -> SaiError:
        cause = one_line(str(error.orig), 400)
        return SaiError(f"cannot use the database {self.url.database}: {cause}; fix that, and run again")


def _lock(worker: str) -> sa.ColumnElement[int]:
    return sa.func.hashtextextended(worker, 0)
