import json
import sys
from pathlib import Path

SERVER = Path(__file__).parents[1] / "extensions" / "small_mcp_server.py"


def test_a_servers_prompts_are_commands_and_its_resources_complete_and_attach(start, home):
    (home / ".config/sai").mkdir(parents=True)
    (home / ".config/sai/config.toml").write_text(f'[mcp.small]\ncommand = "{sys.executable}"\nargs = ["{SERVER}"]\n')
    terminal, server = start(["Hello.", "It is short."])
    terminal.expect("/help")
    terminal.press("/small:greet Ann Lee\r")
    terminal.expect("Hello.")
    terminal.press("/help\r")
    terminal.expect("/small:greet [who]")
    terminal.press("explain @mott")
    terminal.expect("small:memo://motto")
    terminal.press("\t\r")
    terminal.expect("It is short.")
    first, second = (json.dumps(request["messages"][-1]) for request in server.requests)
    assert ("Greet Ann Lee warmly." in first, "Small is quick." in second) == (True, True)
