import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pytest

from sai.context.conversation import Conversation
from sai.core.errors import ConfigError
from sai.core.messages import Call, Image, Message, Thought
from sai.sessions.catalog import (
    create_session,
    delete_session,
    find_session,
    latest_session,
    list_sessions,
    session_info,
    transcript,
)
from sai.sessions.store import FileStore, SessionBusy, SessionError
from support.conversations import Model, filled, request, step

pytestmark = pytest.mark.anyio


@pytest.fixture
def store(tmp_path):
    return FileStore(tmp_path)


async def test_format_1_always_opens(store, tmp_path):
    shutil.copy(Path(__file__).with_name("format-1.jsonl"), tmp_path / "old.jsonl")
    opened = Conversation(store, "old")
    assert opened.messages[2:] == [
        Message(
            "user", "fix café.py\n\nBe brief.", images=(Image("image/png", "AAAA"),), request="fix café.py",
            agent="Debugger",
        ),
        Message("assistant", "", (Call("c1", "read", "{}"),), thought=Thought("p/m", "hm", [{"signature": "s"}])),
        Message("tool", "no path", call_id="c1", is_error=True, replay="[failed]"),
    ]  # fmt: skip
    first, *rest = await opened.view(Model().room)
    assert "They said hello." in first.content and rest == opened.messages[3:]
    assert session_info(store, "old").metadata == {"owner": "a"}
    filled(Conversation(store, "copy"), *opened.messages)
    assert transcript(store, "copy") == opened.messages


def test_any_name_is_a_private_file_of_its_own_inside_the_folder(tmp_path):
    store = FileStore(tmp_path / "s")
    names = ["../up", "/abs", "a", "A", "a\n", "é", "e\u0301", "x" * 5000, ".", "nul\0", "\ud800", "a.jsonl"]
    for name in names:
        Conversation(store, name).add(request(name))
    assert [Conversation(store, name).messages for name in names] == [[request(name)] for name in names]
    assert sorted(store.names()) == sorted(names)
    assert [each.name for each in tmp_path.iterdir()] == ["s"]
    assert {each.stat().st_mode & 0o777 for each in (tmp_path / "s").iterdir()} == {0o600}
    with pytest.raises(ConfigError, match="name"):
        Conversation(store, "")


def test_a_second_writer_is_refused_and_later_sees_what_the_first_added(store):
    first, second = Conversation(store, "s"), Conversation(store, "s")
    first.open()
    first.add(request("one"))
    for attempt in (second.open, lambda: second.add(request("no")), lambda: delete_session(store, "s")):
        with pytest.raises(SessionBusy, match="in use"):
            attempt()
    first.release()
    second.add(request("two"))
    assert first.messages == second.messages == [request("one"), request("two")]


def test_a_file_torn_at_any_byte_resumes_with_every_call_answered_once(store, tmp_path):
    calls = Message("assistant", "", (Call("a", "x", "{}"), Call("b", "x", "{}")))
    whole = [request("go"), calls, Message("tool", "1", call_id="a"), Message("tool", "2", call_id="b")]
    filled(Conversation(store, "s"), *whole)
    data = (tmp_path / "s.jsonl").read_bytes()
    for length in range(len(data) + 1):
        (tmp_path / "s.jsonl").write_bytes(data[:length])
        resumed = Conversation(store, "s")
        kept = list(resumed.messages)
        resumed.answer_open_calls()
        resumed.add(request("on"))
        saved = transcript(store, "s")
        assert kept == whole[: len(kept)] and len(kept) >= data[:length].count(b"\n") - 1
        assert saved == resumed.messages
        assert [each.call_id for each in saved if each.call_id] == (["a", "b"] if calls in kept else [])


KILLED = """
import sys
from sai.context.conversation import Conversation
from sai.core.messages import Call, Message
from sai.sessions.store import FileStore
conversation = Conversation(FileStore(sys.argv[1]), "s")
conversation.open()
conversation.add(Message("user", "go", request="go"))
conversation.add(Message("assistant", "", (Call("a", "x", "{}"), Call("b", "x", "{}"))))
print("running the first call", flush=True)
input()
"""


def test_kill_9_frees_the_lock_and_both_open_calls_become_interrupted(store, tmp_path):
    resumed = Conversation(store, "s")
    with subprocess.Popen([sys.executable, "-c", KILLED, tmp_path], stdin=-1, stdout=-1) as process:
        process.stdout.readline()
        with pytest.raises(SessionBusy):
            resumed.open()
        process.kill()
    resumed.answer_open_calls()
    resumed.answer_open_calls()
    results = transcript(store, "s")[2:]
    assert [(each.call_id, each.content[:11]) for each in results] == [("a", "interrupted"), ("b", "interrupted")]


@contextmanager
def disk_full_at(size):
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


async def test_a_full_disk_warns_once_and_loses_nothing_when_space_returns(store):
    conversation, model = filled(Conversation(store, "s"), request("go")), Model()
    with disk_full_at(store.stat("s")[1] + 20):
        for message in step("a", "output"):
            conversation.add(message)
            await conversation.view(model.room)
    assert transcript(store, "s") == [request("go")]
    conversation.add(Message("assistant", "done"))
    assert transcript(store, "s") == conversation.messages and len(conversation.messages) == 4
    assert len(model.notices) == 1 and "not being saved" in model.notices[0]


async def test_a_folder_that_cannot_be_made_does_not_stop_the_work(tmp_path):
    (tmp_path / "file").touch()
    conversation, model = Conversation(FileStore(tmp_path / "file" / "s")), Model()
    conversation.add(request("go"))
    assert await conversation.view(model.room) == [request("go")]
    assert "not being saved" in model.notices[0]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('{"type":"session","format":2}\n', "upgrade sai"),
        ('{"some":"log"}\n', "not written by sai"),
        ('{"type":"session","format":1}\n{"type":"message","role":"user"}\n', "damaged"),
    ],
)
def test_a_file_that_is_not_understood_is_named_and_left_alone(store, tmp_path, text, complaint):
    (tmp_path / "s.jsonl").write_text(text)
    conversation = Conversation(store, "s")
    for _ in range(2):
        with pytest.raises(SessionError, match=complaint):
            conversation.add(request("go"))
    assert (tmp_path / "s.jsonl").read_text() == text


def test_a_file_saved_again_by_an_editor_reads_the_same(store, tmp_path):
    messages = filled(Conversation(store, "s"), request("go"), *step("a", "b")).messages
    path = tmp_path / "s.jsonl"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n").rstrip())
    assert Conversation(store, "s").messages == messages


def test_clear_forgets_but_the_transcript_stays_and_delete_removes_it(store):
    conversation = filled(Conversation(store, "s"), request("one"))
    conversation.clear()
    conversation.add(request("two"))
    assert Conversation(store, "s").messages == [request("two")]
    assert transcript(store, "s") == [request("one"), request("two")]
    delete_session(store, "s")
    conversation.add(request("three"))
    assert transcript(store, "s") == conversation.messages == [request("three")]


def test_opening_without_writing_leaves_no_file(store, tmp_path):
    conversation = Conversation(store)
    conversation.open()
    conversation.release()
    assert list(tmp_path.iterdir()) == []


def test_starting_messages_are_saved_once(store):
    for text in ("one", "two"):
        Conversation(store, "s", messages=[request("seed")]).add(request(text))
    assert [each.content for each in transcript(store, "s")] == ["seed", "one", "two"]


def test_listing_is_newest_first_filtered_and_paged(store, tmp_path):
    for name, folder in [("ab1", "/p"), ("ab2", "/q"), ("ab", "/p"), ("ab1", "/p")]:
        Conversation(store, name, folder).add(request(f"task\n{name}", "\nadded by sai"))
        time.sleep(0.015)  # File times are coarse.
    owned = create_session(store, metadata={"owner": "a"})
    (tmp_path / "junk.jsonl").write_bytes(b"\xff\x00")
    assert [each.name for each in list_sessions(store)] == [owned, "ab1", "ab", "ab2"]
    assert [each.title for each in list_sessions(store, "/p/", offset=1, limit=5)] == ["task ab"]
    assert [each.name for each in list_sessions(store, metadata={"owner": "a"})] == [owned]
    assert list_sessions(store, metadata={"owner": "b"}) == []
    assert (latest_session(store, "/p"), find_session(store, "ab"), find_session(store, owned[:9])) == (
        "ab1", "ab", owned,
    )  # fmt: skip
    for prefix, complaint in [("a", "give more"), ("zz", "no session"), ("", "no session")]:
        with pytest.raises(SessionError, match=complaint):
            find_session(store, prefix)
    with pytest.raises(SessionError, match="no session to continue"):
        latest_session(store, "/other")


class DictStore(dict):
    def append(self, name, record):
        self[name] = [*self.pop(name, []), record]

    def read(self, name):
        return self.get(name, [])

    def stat(self, name):
        return (0.0, len(self[name])) if name in self else None

    def names(self):
        return reversed(self)

    def delete(self, name):
        del self[name]

    def lock(self, name):
        return nullcontext()


def test_a_users_own_store_resumes_and_lists():
    store = DictStore()
    name = filled(Conversation(store), request("go"), *step("a", "b")).name
    assert len(Conversation(store, name).messages) == 3
    assert [(each.name, each.title) for each in list_sessions(store)] == [(name, "go")]
