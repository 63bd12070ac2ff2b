"""A server of the `initialize` era that misbehaves on request. It has no SDK to import, so it starts at once."""

import json
import os
import sys
import time

NAMES = ["pid", "env", "hang", "die", "flood", "picture", "fail", "a.b", "a/b", "x" * 80]


def tool(name):
    schema = {"anyOf": [{"properties": {"note": {"type": "string"}}}]}  # The specification wants a `type`.
    if name == "env":
        return {"name": name, "inputSchema": {"properties": {"a": True}, "required": None}, "outputSchema": []}
    return {"name": name, "inputSchema": schema, "annotations": {"readOnlyHint": name == "pid"}}


def call(name):
    if name == "hang":
        time.sleep(60)
    if name == "die":
        sys.exit(f"bad token {os.environ.get('TOKEN')}")
    if name == "picture":
        return {"content": [{"type": "image", "mimeType": "image/png", "data": "aGk="}]}
    text = {"pid": str(os.getpid()), "env": json.dumps(dict(os.environ)), "flood": "x" * 500_000}.get(name, name)
    return {"content": [{"type": "text", "text": text}], "isError": name == "fail"}


def answer(method, params):
    if method == "initialize":
        about = {"name": "small", "version": "1"}
        offers = {"tools": {}, "prompts": {}, "resources": {}}
        return {"result": {"protocolVersion": "2025-06-18", "capabilities": offers, "serverInfo": about}}
    if method == "prompts/list":
        return {"result": {"prompts": [{"name": "Greet", "description": "Say hello", "arguments": [{"name": "who"}]}]}}
    if method == "prompts/get":
        text = f"Greet {params['arguments']['who']} warmly."
        return {"result": {"messages": [{"role": "user", "content": {"type": "text", "text": text}}]}}
    if method == "resources/list":
        return {"result": {"resources": [{"name": "motto", "uri": "memo://motto"}]}}
    if method == "resources/read":
        return {"result": {"contents": [{"uri": params["uri"], "text": "Small is quick."}]}}
    if method == "tools/list":
        page = {"tools": [*map(tool, NAMES[3:] if params.get("cursor") else NAMES[:3]), {"description": "nameless"}]}
        return {"result": page if params.get("cursor") else page | {"nextCursor": "2"}}
    if method == "tools/call":
        return {"result": call(params["name"])}
    return {"error": {"code": -32601, "message": "no such method"}}


print("a banner where none belongs", flush=True)
print("chatter", file=sys.stderr, flush=True)
for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        reply = answer(request["method"], request.get("params") or {})
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
if "linger" in sys.argv:
    time.sleep(60)
