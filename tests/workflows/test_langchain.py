import pytest
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from sai import Agent
from sai.core.errors import SaiError
from sai.langchain import ChatSai, agent_node, from_langchain
from sai.testing import ScriptedModel, call
from support.projects import BROKEN, write_files


@tool
def halve(number: int) -> float:
    """Half of an even number."""
    if number % 2:
        raise ValueError("it is odd")
    return number / 2


def graph_of(node, **options):
    return StateGraph(MessagesState).add_node("sai", node).add_edge(START, "sai").compile(**options)


def test_a_langchain_tool_answers_fails_and_asks_like_any_other():
    model = ScriptedModel([call("halve", number=4), call("halve", number=3)], "done")
    agent = Agent(model, tools=[from_langchain(halve)])
    agent.ask("go")
    assert [(each.content, each.is_error) for each in agent.history[2:4]] == [
        ("2.0", False),
        ("ValueError: it is odd", True),
    ]
    assert model.requests[0]["tools"][0]["function"]["description"] == "Half of an even number."
    guarded = Agent(ScriptedModel(call("halve", number=4), "no"), tools=[from_langchain(halve, ask=True)])
    assert guarded.ask("go").stop_reason == "declined"


def test_an_llm_drives_langgraphs_own_tool_loop():
    model = ScriptedModel(call("halve", number=8), lambda messages: f"It is {messages[-1]['content']}")
    chat = ChatSai(llm=model).bind_tools([halve])
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [chat.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode([halve])).add_edge(START, "model").add_edge("tools", "model")
    graph.add_conditional_edges("model", tools_condition)
    state = graph.compile().invoke({"messages": [("system", "Be brief."), ("user", "half of 8?")]})
    assert state["messages"][-1].content == "It is 4.0"
    assert model.requests[1]["messages"][0] == {"role": "system", "content": "Be brief."}


def test_a_call_that_was_cut_off_never_reaches_a_tool():
    cut = {"id": "1", "function": {"name": "halve", "arguments": '{"number": 8}'}}
    message = ChatSai(llm=ScriptedModel({"tool_calls": [cut], "finish_reason": "length"})).invoke("go")
    assert (message.tool_calls, len(message.invalid_tool_calls)) == ([], 1)


def test_an_agent_works_as_a_node_and_reports_its_verdict(project):
    model = ScriptedModel(call("edit", path="calc.py", old="a - b", new="a + b"), "fixed")
    graph = graph_of(agent_node(Agent(model, write_files(project, BROKEN), allow_edits=True)))
    reply = graph.invoke({"messages": [("user", "change calc.py")]})["messages"][-1]
    assert (reply.content, reply.response_metadata["check"]["status"]) == ("fixed", "passed")
    with pytest.raises(SaiError, match="no reply"):
        graph.invoke({"messages": [("user", "again")]})


@pytest.mark.anyio
async def test_the_threads_of_a_graph_do_not_see_each_other():
    model = ScriptedModel("a", "b", "c")
    graph = graph_of(agent_node(Agent(model)), checkpointer=InMemorySaver())
    for thread, text in (("1", "first"), ("2", "other"), ("1", "second")):
        await graph.ainvoke({"messages": [("user", text)]}, {"configurable": {"thread_id": thread}})
    assert [each["content"] for each in model.requests[2]["messages"]] == ["first", "a", "second"]


def test_a_name_with_a_space_is_made_plain_and_a_list_keeps_its_items_apart():
    @tool("Shelf Numbers")
    def shelves() -> list[str]:
        """Where it is kept."""
        return ["1", "2"]

    agent = Agent(ScriptedModel(call("Shelf_Numbers"), "ok"), tools=[from_langchain(shelves)])
    agent.ask("go")
    assert agent.history[2].content == "1\n2"
    with pytest.raises(SaiError, match="from_langchain"):
        Agent(ScriptedModel(), tools=[shelves])
