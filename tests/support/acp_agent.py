"""A stand-in ACP agent, run as `python3 acp_agent.py BEHAVIOUR...`."""

import json
import os
import subprocess
import sys
import threading
import time
import urllib.request
from pathlib import Path

BEHAVIOUR = sys.argv[1:]
STATE = Path.home() / "session"


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(kind, **fields):
    send(
        method="session/update",
        params={"sessionId": "s", "update": {"sessionUpdate": kind, **fields}},
    )


def say(text):
    update("agent_message_chunk", content={"type": "text", "text": text})


def ask(method, **params):
    send(id=method, method=method, params={"sessionId": "s", **params})
    return json.loads(sys.stdin.readline())


def call_model(prompt):
    body = {"model": os.environ["BAKEOFF_MODEL"], "messages": [{"role": "user", "content": prompt}]}
    headers = {"authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}
    url = f"{os.environ['OPENAI_BASE_URL']}/chat/completions"
    urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)).read()


def use_tool(command):
    update("tool_call", toolCallId="t", title="shell", rawInput={"command": command})
    output = subprocess.getoutput(command)
    content = [{"type": "content", "content": {"type": "text", "text": output}}]
    update("tool_call_update", toolCallId="t", status="completed", content=content)


def work(prompt):  # noqa: C901 - one branch for each behaviour
    """Do what each word of the behaviour says, and return the stop reason."""
    for word in BEHAVIOUR:
        action, _, value = word.partition("=")
        if action == "call":
            call_model(prompt)
        elif action == "try":
            try:
                call_model(prompt)
            except OSError as error:
                say(str(error))
        elif action == "greet":
            use_tool("echo hello | tee greeting.txt")
            say("It is ")
            say("hello.")
        elif action == "run":
            use_tool(value)
        elif action == "say":
            say(value)
        elif action == "noise":
            print('Loading...\n{"level": "info"}\n[1]\n{broken\n\x1b[0m', end="", flush=True)
            update("not_yet_invented", content=7)
            send(method="session/update", params=None)
            send(id=[], error="nobody asked")
        elif action == "long":
            update("agent_thought_chunk", content={"type": "text", "text": "x" * int(value)})
        elif action == "ask":
            kinds = ("reject_once", "allow_always", "allow_once")
            options = [{"optionId": kind, "name": kind, "kind": kind} for kind in kinds]
            answers = [
                ask("session/request_permission", toolCall={"toolCallId": "t"}, options=options),
                ask("fs/read_text_file", path=value),
                ask("fs/write_text_file", path=value, content="changed"),
                ask("terminal/create", command="rm", args=[value]),
            ]
            say(json.dumps([each.get("result") or each["error"]["code"] for each in answers]))
        elif action == "wait" and not STATE.exists():
            threading.Thread(target=call_model, args=("waiting",), daemon=True).start()
            STATE.write_text(json.loads(sys.stdin.readline())["method"])
            return "cancelled"
        elif action == "hang":
            time.sleep(600)
        elif action == "crash":
            sys.exit("out of cheese")
        elif action == "stop":
            return value
    return "end_turn"


def main():
    is_logged_in = "login" not in BEHAVIOUR
    while line := sys.stdin.readline():
        request = json.loads(line)
        method, params, result = request.get("method"), request.get("params"), {}
        if method == "initialize":
            result = {
                "protocolVersion": 99 if "future" in BEHAVIOUR else 1,
                "agentInfo": {"name": "stand-in", "version": "1.2.3"},
                "agentCapabilities": {"loadSession": "loads" in BEHAVIOUR},
                "authMethods": [{"id": each, "name": each} for each in ("browser", "api-key")],
            }
        elif method == "authenticate":
            is_logged_in = params["methodId"] == "api-key"
        elif method == "session/new" and (not is_logged_in or "locked" in BEHAVIOUR):
            send(id=request["id"], error={"code": -32000, "message": "Log in first"})
            continue
        elif method == "session/new":
            result = {"sessionId": "s"}
        elif method == "session/load":
            use_tool("echo replayed")
        elif method == "session/prompt":
            earlier = STATE.read_text() if STATE.exists() else ""
            result = {"stopReason": work(f"{params['prompt'][0]['text']} {earlier}")}
        if "id" in request:
            send(id=request["id"], result=result)


main()
