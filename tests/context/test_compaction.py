import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sai.context.conversation import Conversation, estimate
from sai.context.tokens import size_of
from sai.context.view import CURRENT, MASKED
from sai.core.errors import ConfigError, LimitReached, ModelError, SaiError
from sai.core.messages import Call, Message, Thought, Usage
from sai.sessions.store import FileStore
from support.conversations import Model, filled, request, step

pytestmark = pytest.mark.anyio
STRATEGIES = ["window", "summary", "hierarchical"]


def words(tokens):
    return "abc " * tokens


def size(view):
    return sum(map(size_of, view))


def text(view):
    return "\n".join(each.content for each in view)


def chat(turns, tokens=300):
    return [each for n in range(turns) for each in (request(f"question {n}"), Message("assistant", words(tokens)))]


def assert_well_formed(view):
    assert view[0].role == "user"
    assert [call.id for each in view for call in each.calls] == [each.call_id for each in view if each.role == "tool"]


async def test_old_tool_output_is_masked_before_any_summary_is_paid_for():
    conversation, model = filled(Conversation(), request("go")), Model(8000)
    filled(conversation, *(each for n in range(10) for each in step(str(n), words(700))))
    view = await conversation.view(model.room)
    assert (len(view), view[2].content, view[-1].content, model.prompts) == (21, MASKED, words(700), [])
    assert conversation.messages[2].content == words(700)


@pytest.mark.parametrize("strategy", STRATEGIES)
async def test_a_long_request_stays_current_word_for_word_and_the_prefix_seldom_changes(strategy):
    task = "Task B: rename the module.\nNever touch  setup.py."
    conversation = filled(Conversation(strategy=strategy), request("Task A"), Message("assistant", "done"))
    filled(conversation, request(task, "\n\nguidance"), Message("user", "and keep the tabs", steering=True))
    model, last, changes = Model(8000, summary=words(2000)), [], 0
    for n in range(200):
        view = await filled(conversation, *step(str(n), words(100), said=words(60))).view(model.room)
        changes += not all(old is new for old, new in zip(last, view, strict=False))
        last = view
        assert_well_formed(view)
        assert size(view) <= 7500 and task in text(view) and "and keep the tabs" in text(view)
    assert f"{CURRENT}\n{task}\n\nguidance" in last[0].content and "Task A" not in text(last)
    assert changes == len(model.notices) <= 15
    assert bool(model.prompts) == (strategy != "window")


async def test_a_new_request_that_triggers_compaction_is_the_one_marked_current():
    view = await filled(Conversation(), *chat(30), request("Task B")).view(Model(8000).room)
    assert view[-1].content == f"{CURRENT}\nTask B" and text(view).count(CURRENT) == 1


@pytest.mark.parametrize("strategy", STRATEGIES[1:])
async def test_summary_requests_fit_the_window_and_are_few_however_long_the_past(strategy):
    model = Model(4000, summary=words(9000))
    await filled(Conversation(strategy=strategy), *chat(500), request("now")).view(model.room)
    assert 0 < len(model.prompts) <= 6 and max(map(estimate, model.prompts)) < 3200
    assert "question 0\n" in model.prompts[0]


@pytest.mark.parametrize("failure", [ModelError("down"), LimitReached("steps"), " "])
async def test_a_failed_summary_falls_back_to_the_window_and_is_made_up_for_later(failure):
    conversation, model = filled(Conversation(), *chat(22), request("now")), Model(8000, summary=failure)
    assert size(await conversation.view(model.room)) < 4000
    assert "could not summarize" in model.notices[0]
    working = Model(8000)
    await conversation.compact(working.room)
    assert "question 0\n" in working.prompts[0]


async def test_a_users_own_strategy_is_used_and_held_to_its_share():
    async def verbose(job):
        return [f"first: {job.dropped[0].content}", words(50_000)]

    view = await filled(Conversation(strategy=verbose), *chat(30), request("now")).view(Model(8000).room)
    assert "first: question 0" in view[0].content and size(view) < 4000
    with pytest.raises(ConfigError, match="window, summary, hierarchical"):
        Conversation(strategy="sliding")


async def test_a_resumed_session_sends_the_same_without_summarizing_again(tmp_path):
    first = filled(Conversation(FileStore(tmp_path), "s"), *chat(30), request("now"))
    await first.view(Model(8000).room)
    filled(first, *step("a", "secret", replay="[gone]"), request("next"))
    resumed, model = Conversation(FileStore(tmp_path), "s"), Model(8000)
    assert len(resumed.messages) == 64
    assert await resumed.view(model.room) == await first.view(model.room)
    assert model.prompts == []


async def test_compacting_on_demand_keeps_the_last_answer_and_does_not_repeat_itself():
    conversation, model = filled(Conversation(), *chat(5)), Model()
    await conversation.compact(model.room)
    await conversation.compact(model.room)
    await Conversation().compact(model.room)
    view = await conversation.view(model.room)
    assert len(view) == 2 and "the story so far" in view[0].content
    assert len(model.prompts) == 1 and model.notices[1:] == ["there is nothing to compact"] * 2


@pytest.mark.parametrize("stated", [8000, None, 50_000])
async def test_an_overflow_shrinks_locally_and_the_window_is_remembered(stated):
    conversation, model = filled(Conversation(), *chat(40), request("now")), Model()
    assert size(await conversation.view(model.room)) > 12_000
    conversation.shrink(model.room, ModelError("too long", "context_overflow", window=stated))
    assert size(await conversation.view(model.room)) < 7500 and model.prompts == []
    assert size(await filled(conversation, *chat(40)).view(model.room)) < 7500


async def test_a_server_that_refuses_everything_ends_in_an_error_not_a_loop():
    conversation, model = filled(Conversation(), *chat(300), request("now"), *step("a", words(900))), Model()
    with pytest.raises(SaiError, match="system prompt and tools"):
        for _ in range(10):
            await conversation.view(model.room)
            conversation.shrink(model.room, ModelError("too long", "context_overflow"))


async def test_what_can_never_fit_is_named_and_the_conversation_survives():
    conversation = filled(Conversation(), *chat(2), request(words(9000)))
    with pytest.raises(SaiError, match=r"request itself \(about 9,0.*8,000"):
        await conversation.view(Model(8000).room)
    conversation.add(request("shorter"))
    with pytest.raises(SaiError, match=r"system prompt and tools \(about 500 .*400"):
        await conversation.view(Model(400).room)
    assert (await conversation.view(Model(8000).room))[-1].content.endswith("shorter")


async def test_one_huge_output_addition_or_argument_keeps_its_head_and_tail():
    huge = f"HEAD {words(50_000)} TAIL"
    write = Message("assistant", "", (Call("a", "write", json.dumps({"path": "a.py", "content": huge})),))
    for messages in (
        [request("go"), *step("a", huge)],
        [request(words(3000), huge)],
        [request("go"), write, Message("tool", "written", call_id="a")],
    ):
        model = Model(8000)
        view = await filled(Conversation(), *messages).view(model.room)
        assert "HEAD" in str(view) and "TAIL" in str(view) and messages[0].request in view[0].content
        assert size(view) < 7500 and model.prompts == []
    assert json.loads(view[1].calls[0].arguments)["path"] == "a.py"


async def test_replay_takes_over_with_the_next_request_and_voids_only_later_thoughts():
    thinking = Message("assistant", "hm", thought=Thought("p/m", "why", "signed"))
    conversation = filled(Conversation(), request("go"), thinking, *step("a", "long", replay="[short]"), thinking)
    assert await conversation.view(Model().room) == conversation.messages
    view = await filled(conversation, request("next")).view(Model().room)
    assert (view[1], view[3].content, view[4].thought) == (thinking, "[short]", None)
    assert conversation.tokens == 500 + size(view)


async def test_compaction_voids_the_thoughts_that_came_before_it():
    thinking = Message("assistant", "hm", thought=Thought("p/m", "why", "signed"))
    conversation, model = filled(Conversation(), *chat(30), request("go"), thinking), Model(8000)
    await conversation.view(model.room)
    view = await filled(conversation, thinking).view(model.room)
    assert [each.thought for each in view[-2:]] == [None, thinking.thought]


@pytest.mark.parametrize(("reported", "factor"), [(0, 1), (10, 1), (2048, 1), (9000, 1.5), (10**9, 2)])
async def test_only_a_believable_count_corrects_the_estimate(reported, factor):
    conversation = filled(Conversation(), request(words(5496)))
    await conversation.view(Model().room)
    conversation.observe(Usage(reported))
    assert conversation.tokens == 6000 * factor


def test_cjk_is_not_taken_for_four_characters_a_token():
    assert (estimate("漢字" * 500), estimate("word" * 250), estimate("")) == (1000, 250, 0)


SIZES = st.sampled_from([0, 30, 400, 3000, 20_000])


@given(
    st.lists(st.tuples(st.booleans(), SIZES, st.lists(SIZES, max_size=4)), max_size=15),
    st.sampled_from([800, 2000, 8000, 32_000]),
    st.sampled_from(["abc ", "漢"]),
    st.sampled_from(STRATEGIES),
)
async def test_any_conversation_fits_keeps_its_request_and_splits_no_call(turns, window, token, strategy):
    conversation, model = Conversation(strategy=strategy), Model(window, summary=token * 5000)
    for n, (is_new, said, outputs) in enumerate([(True, 0, []), *turns]):
        if is_new:
            conversation.add(request(current := f"request {n}.", token * said))
        else:
            calls = tuple(Call(f"{n}.{k}", "read", "{}") for k in range(len(outputs)))
            conversation.add(Message("assistant", token * said, calls))
            for call, output in zip(calls, outputs, strict=True):
                conversation.add(Message("tool", token * output, call_id=call.id, replay=token * said or None))
        view = await conversation.view(model.room)
        assert_well_formed(view)
        assert conversation.tokens == 500 + size(view) <= window and current in text(view)
    assert all(estimate(prompt) <= window for prompt in model.prompts)
