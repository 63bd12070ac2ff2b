"""A user who goes on working in the project while sai does, and who knows every byte that they wrote."""

import contextlib
import os
import sqlite3
import subprocess
import threading
from collections import defaultdict
from itertools import count

OLD, NEW = "VALUE = 'old'\n", "VALUE = 'new'\n"
CODE, DATA = "program.py", "data.txt"
"""sai edits the first with its tool, and the second with a command."""


class User:
    """At random moments it saves, creates, commits, switches branch, or writes to a database that it keeps open."""

    def __init__(self, project, chance):
        self.project = project
        self.chance = chance
        self.written = defaultdict(list)
        """The lines that reached each file. A write that a full disk refused is not among them."""
        self.rows = []
        self.actions = 0
        self.shares_files = chance.random() < 0.5
        self._numbers = count()
        self._saw_new_code = self._saw_old_code_again = self._git_failed = False
        self._saves_code = False
        self._first_inode = (project / CODE).stat().st_ino
        self._stop = threading.Event()
        self._threads = [threading.Thread(target=each, daemon=True) for each in (self._work, self._watch)]
        self._database = sqlite3.connect(project / "db.sqlite3", isolation_level=None, check_same_thread=False)
        self._database.executescript("PRAGMA synchronous = OFF; CREATE TABLE rows (line)")

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        for thread in self._threads:
            thread.join()

    def inspect(self):
        """Raises if any of their work is gone."""
        assert not self._saw_old_code_again, "the old code came back into the folder"
        for name, lines in self.written.items():
            assert set(lines) <= set((self.project / name).read_text().splitlines()), f"lost the user's {name}"
        with contextlib.closing(sqlite3.connect(self.project / "db.sqlite3")) as fresh:
            assert [line for (line,) in fresh.execute("SELECT line FROM rows")] == self.rows, "lost database rows"
        self._insert(self._line())  # Raises if the file was replaced under the connection.
        assert self._git_failed or self._git("diff", "--quiet", "--", "branch.txt"), "undid the user's switch"

    def close(self):
        self._database.close()

    def _work(self):
        actions = [self._save, self._save_by_renaming, self._create, self._insert] * 3 + [self._commit, self._switch]
        while not self._stop.wait(self.chance.uniform(0, 0.03)):
            with contextlib.suppress(OSError, sqlite3.OperationalError):
                self.chance.choice(actions)(self._line())
                self.actions += 1

    def _watch(self):
        while not self._stop.wait(0.002):
            with open(self.project / CODE) as file:
                is_new, inode = NEW in file.read(), os.fstat(file.fileno()).st_ino
            # If a save lands just as sai swaps its draft in, sai swaps the user's very file back. That loses nothing.
            is_swapped_back = self._saves_code and inode == self._first_inode
            self._saw_old_code_again |= self._saw_new_code and not (is_new or is_swapped_back)
            self._saw_new_code = is_new

    def _line(self):
        return f"# mine {next(self._numbers)}"

    def _save(self, line):
        # Rarely the files that sai changes, or sai would never get a change in.
        is_shared = self.shares_files and self.chance.random() < 0.3
        self._append(self.chance.choice([CODE, DATA]) if is_shared else "notes.txt", line)

    def _create(self, line):
        self._append(f"mine-{line.split()[-1]}.txt", line)

    def _append(self, name, line):
        self._saves_code |= name == CODE
        with open(self.project / name, "a") as file:
            file.write(f"\n{line}\n")
        self.written[name].append(line)

    def _save_by_renaming(self, line):
        lines = [*self.written.get("mine.txt", ()), line]
        (self.project / "mine.swap").write_text("\n".join(lines))
        os.replace(self.project / "mine.swap", self.project / "mine.txt")
        self.written["mine.txt"] = lines

    def _insert(self, line):
        self._database.execute("INSERT INTO rows VALUES (?)", (line,))
        self.rows.append(line)

    def _commit(self, line):
        was_new = self._saw_new_code
        if self._git("commit", "-qa", "--allow-empty", "-m", line) and was_new and self._saw_new_code:
            self._saw_old_code_again |= not self._git("grep", "-qF", NEW.strip(), "HEAD", "--", CODE)

    def _switch(self, line):
        """To a new branch where one file differs, back, and there again."""
        branch = f"branch-{line.split()[-1]}"
        failed_before, self._git_failed = self._git_failed, True
        if self._git("switch", "-qc", branch):
            (self.project / "branch.txt").write_text(line)
            steps = (("commit", "-qm", line, "branch.txt"), ("switch", "-q", "-"), ("switch", "-q", branch))
            self._git_failed = failed_before or not all(self._git(*step) for step in steps)

    def _git(self, *arguments):
        return subprocess.run(["git", *arguments], cwd=self.project, capture_output=True).returncode == 0
