"""Results, instructions, resources, prompts and many tools, against servers built with the SDK."""

import json
import re
from contextlib import closing

import pytest
from mcp.server import MCPServer
from mcp.server.mcpserver import Image
from mcp_types import CallToolResult, TextContent

from sai import Agent, ConfigError, Notice
from sai.config.settings import Settings
from sai.core.errors import ToolError
from sai.llm.wires.schemas import object_at_root
from sai.testing import ScriptedModel, call
from sai.tools.arguments import RemoteSpec, fit
from sai.tools.mcp import McpServers
from support.mcp_servers import serving
from support.proxies import Tunnel, certificate, only_loopback

pytestmark = pytest.mark.anyio

LONG = "".join(f"line {number}\n" for number in range(15_000))
THINGS = [
    "issue",
    "invoice",
    "customer",
    "branch",
    "release",
    "comment",
    "label",
    "project",
    "milestone",
    "webhook",
    "team",
    "payment",
]
THINGS += [f"{kind}_{thing}" for kind in ("draft", "archived", "shared", "private") for thing in THINGS]


def tickets(origin):
    server = MCPServer("tickets", instructions="Close a ticket only after reading it.")

    @server.tool()
    def assign(ticket: int, assignee: str | None = "unchanged") -> str:
        return f"{ticket!r} goes to {assignee!r}"

    @server.tool()
    def count() -> CallToolResult:
        return CallToolResult(content=[TextContent(text="Found 2 tickets.")], structured_content={"ids": [7, 9]})

    @server.tool()
    def names() -> list[str]:
        return ["ann", "bo"]

    @server.tool()
    def export() -> str:
        return LONG

    @server.resource("ticket://{number}")
    def ticket(number: str) -> str:
        if number == "0":
            raise ValueError
        return f"Ticket {number}: the cart adds."

    @server.resource("logo://main", mime_type="image/png")
    def logo() -> bytes:
        return b"hi"

    @server.prompt()
    def review(ticket: str, focus: str = "all") -> list:
        """Review a ticket."""
        return [f"Review {ticket}, looking at <{focus}>.", Image(data=b"hi", format="png")]

    return server.streamable_http_app()


def warehouse(origin):
    server = MCPServer("warehouse")
    for thing in THINGS:
        for verb in "list", "create", "delete", "update", "get":

            def act(id: int, name=f"{verb} {thing}") -> str:
                return f"did {name} {id}"

            server.add_tool(act, f"{verb}_{thing}", description=f"{verb.title()} the {thing.replace('_', ' ')}s.")
    return server.streamable_http_app()


@pytest.fixture(scope="module")
def config():
    with serving(tickets) as small, serving(warehouse) as large:
        yield {"tickets": {"url": f"{small}/mcp"}, "warehouse": {"url": f"{large}/mcp"}}


def converse(servers, *replies, words="go", **options):
    """What the model was sent, and the events."""
    model = ScriptedModel(*replies, "Done.")
    with Agent(model, mcp=servers, **{"allow_tools": ["*"]} | options) as agent:
        events = list(agent.run(words))
    return model.requests, events


def results(requests):
    return [message["content"] for message in requests[-1]["messages"] if message["role"] == "tool"]


def offered(requests):
    return [tool["function"]["name"] for tool in requests[0]["tools"]]


@pytest.fixture
def small(config):
    return {"tickets": config["tickets"]}


def test_null_and_structured_data_pass_and_nothing_is_said_twice(small):
    calls = [call("tickets__assign", ticket="7", assignee=None), call("tickets__count"), call("tickets__names")]
    requests, _ = converse(small, calls)
    assert results(requests) == ["7 goes to None", 'Found 2 tickets.\n{"ids": [7, 9]}', "ann\nbo"]
    assert "Close a ticket only after reading it." in requests[0]["messages"][0]["content"]


def test_arguments_that_a_schema_does_not_rule_out_are_left_alone():
    branches = [{"$ref": "#/$defs/ById"}, {"properties": {"id": {"type": "string"}, "n": {"type": "integer"}}}]
    schema = {"anyOf": branches, "$defs": {"ById": {"properties": {"id": {"type": "integer"}}}}}
    spec = RemoteSpec("t", "", object_at_root(schema))
    assert spec.parameters["properties"]["id"] == {"anyOf": [{"type": "integer"}, {"type": "string"}]}
    for given in {"id": "5", "extra": {"deep": None}}, {"id": 5, "n": "many", "clear": None}:
        assert fit(given, spec) == given
    assert fit({"n": None}, spec) == {}


def test_a_long_result_can_be_read_to_its_end_without_a_second_call(small):
    def read_on(messages):
        name, offset = re.search(r'mcp_read\("(.+)", offset=(\d+)\)\]$', messages[-1]["content"]).groups()
        return call("mcp_read", name=name, offset=int(offset))

    requests, _ = converse(small, call("tickets__export"), read_on, read_on)
    assert "".join(re.sub(r"\n\[[\d,]+ more characters.*", "", each) for each in results(requests)) == LONG


def test_a_filter_chooses_the_tools_that_are_offered_and_can_be_called(config):
    filters = {"include_tools": ["*_issue", "get_team"], "excludeTools": ["delete_*", "*_*_*"]}
    requests, _ = converse({"w": config["warehouse"] | filters}, call("w__delete_issue", id=1))
    assert offered(requests) == [
        *["w__create_issue", "w__get_issue", "w__get_team", "w__list_issue", "w__update_issue"],
        "mcp_read",
    ]
    assert "There is no tool" in results(requests)[0]


def test_hundreds_of_tools_are_found_on_demand_and_never_change_the_request(config):
    asked = []
    requests, _ = converse(
        config,
        call("mcp_find", query="deleting an archived invoice"),
        call("mcp_call", name="warehouse__delete_archived_invoice", arguments={"id": "4"}),
        call("warehouse__get_team", id=5),
        call("mcp_call", name="delete_webhook"),
        allow_tools=[],
        approve=lambda request: not asked.append(request.names),
    )
    found, deleted, got, unknown = results(requests)
    best = json.loads(found.splitlines()[0])
    assert (best["name"], "id" in best["parameters"]["properties"]) == ("warehouse__delete_archived_invoice", True)
    assert (deleted, got) == ("did delete archived_invoice 4", "did get team 5")
    assert "nearest: warehouse__delete_webhook" in unknown
    assert asked == [["warehouse__delete_archived_invoice"], ["warehouse__get_team"]]
    assert [name for name in offered(requests) if "tickets" not in name] == ["mcp_find", "mcp_call", "mcp_read"]
    assert len({json.dumps(request["tools"]) for request in requests}) == 1
    assert len(json.dumps(requests[0]["tools"])) < 3000


def test_a_hook_sees_the_real_name_of_a_tool_that_is_called_on_demand(config, project):
    settings = Settings(check=False, allow_tools=["*"], hooks={"before_tool": ["! grep -q warehouse__delete"]})
    calls = [call("mcp_call", name=f"warehouse__{verb}_team", arguments={"id": 1}) for verb in ("get", "delete")]
    requests, _ = converse(config, calls, folder=project, settings=settings)
    assert ["Refused by the user's hook" in each for each in results(requests)] == [False, True]


def test_resources_are_attached_and_a_missing_one_is_a_warning(small):
    words = "see @tickets:ticket://7, @tickets:logo://main and @tickets:ticket://0, or ask @bo:later"
    requests, events = converse(small, words=words, allow_tools=[])
    text, picture = requests[0]["messages"][-1]["content"]
    assert "ticket://7:\nTicket 7: the cart adds." in text["text"]
    assert picture["image_url"]["url"] == "data:image/png;base64,aGk="
    (warning,) = [str(event) for event in events if isinstance(event, Notice)]
    assert warning.startswith("@tickets:ticket://0 was not attached")


def test_a_model_reads_a_resource_only_with_leave(small):
    reading = call("mcp_read", name="tickets:ticket://7")
    assert "the cart adds" in results(converse(small, reading, allow_tools=["tickets__*"])[0])[0]
    assert "Refused" in results(converse(small, reading, allow_tools=[])[0])[0]
    child = ScriptedModel("Nothing.")
    with Agent(child, mcp=small) as helper:
        converse({}, call("helper", task="see @tickets:ticket://7"), tools=[helper.as_tool("helper")])
    assert "the cart adds" not in json.dumps(child.requests)


@pytest.mark.parametrize(
    ("typed", "text"),
    [
        ("7", "Review 7, looking at <all>."),
        ("7 what's in\n  a=b", "Review 7, looking at <what's in\n  a=b>."),
        ('focus="the cart" 7', "Review 7, looking at <the cart>."),
        ("'7 and 8' speed", "Review 7 and 8, looking at <speed>."),
        ("ticket=7 focus=x be brief", "Review 7, looking at <x>.\n\nbe brief"),
    ],
)
async def test_a_prompt_takes_arguments_in_order_or_by_name(small, typed, text):
    with closing(McpServers(small)) as servers:
        expanded = await (await servers.prompts())["tickets:review"].expanded(typed)
    assert (expanded.text, len(expanded.images)) == (text, 1)


async def test_prompts_and_resources_are_listed_and_a_missing_argument_is_named(small):
    with closing(McpServers(small | {"broken": {"command": "false"}})) as servers:
        assert await servers.resources() == ["tickets:logo://main", "tickets:ticket://{number}"]
        with pytest.raises(ConfigError, match=r"write /tickets:review ticket \[focus\]"):
            await (await servers.prompts())["tickets:review"].expanded("")
        with pytest.raises(ToolError, match="broken did not start"):
            await servers.resource("broken:a://b")


@pytest.mark.parametrize("kind", ["http", "sse"])
def test_a_server_is_reached_through_socks_with_a_client_certificate(monkeypatch, tmp_path, kind):
    def build(origin):
        server = MCPServer("far")
        server.add_tool(lambda: "pong", "ping")
        return (server.sse_app if kind == "sse" else server.streamable_http_app)(host="far.example.invalid")

    only_loopback(monkeypatch)
    (own, own_key), (client, client_key) = certificate(tmp_path, "server"), certificate(tmp_path, "client")
    tls = {"ssl_certfile": own, "ssl_keyfile": own_key, "ssl_ca_certs": client, "ssl_cert_reqs": 2}
    with serving(build, **tls) as origin, Tunnel(int(origin.rpartition(":")[2])) as proxy:
        monkeypatch.setenv("ALL_PROXY", f"socks5://{proxy.address}")
        for name, path in ("REQUESTS_CA_BUNDLE", own), ("SSL_CLIENT_CERT", client), ("SSL_CLIENT_KEY", client_key):
            monkeypatch.setenv(name, path)
        url = f"https://far.example.invalid/{'sse' if kind == 'sse' else 'mcp'}"
        requests, _ = converse({"far": {"type": kind, "url": url}}, call("far__ping"))
    assert results(requests) == ["pong"]
