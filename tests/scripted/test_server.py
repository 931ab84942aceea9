import http.client
import json
import subprocess
import sys
import urllib.error
import urllib.request

import pytest

from bakeoff.scripted import SUBMIT, Reply, ScriptedServer, Tokens, steps

ASK = {"model": "m", "messages": [{"role": "user", "content": "hello"}]}


def post(url, body=ASK, **headers):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    try:
        with urllib.request.urlopen(urllib.request.Request(url, data, headers)) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def message(url, body=ASK):
    return json.loads(post(f"{url}/chat/completions", body)[1])["choices"][0]["message"]


def test_steps_answer_by_what_the_request_holds_not_by_its_number():
    later = [{"role": "system", "content": SUBMIT}, {"role": "assistant", "content": "x"}]
    with ScriptedServer(steps("ls")) as server:
        assert SUBMIT in message(server.url, {**ASK, "messages": later})["content"]
        assert message(server.url)["content"] == "```bash\nls\n```"


def test_a_command_is_a_tool_call_when_a_shell_is_offered():
    tools = [{"type": "function", "function": {"name": "bash"}}]
    with ScriptedServer(steps("ls")) as server:
        (call,) = message(server.url, {**ASK, "tools": tools})["tool_calls"]
    assert call["function"] == {"name": "bash", "arguments": '{"command": "ls"}'}


def test_a_fence_is_longer_than_any_in_its_command():
    with ScriptedServer(steps("echo '```'")) as server:
        assert message(server.url)["content"] == "````bash\necho '```'\n````"


def test_a_chat_stream_has_usage_only_when_asked():
    with ScriptedServer(lambda _: Reply("hi", usage=Tokens(7, 3))) as server:
        url, streamed = f"{server.url}/chat/completions", {**ASK, "stream": True}
        assert "prompt_tokens" not in post(url, streamed)[1]
        asked = {**streamed, "stream_options": {"include_usage": True}}
        assert '"prompt_tokens": 7' in post(url, asked)[1]


def test_a_stream_can_break_off():
    with (
        ScriptedServer(lambda _: Reply("hi", break_after=1)) as server,
        pytest.raises(http.client.IncompleteRead),
    ):
        post(f"{server.url}/messages", {**ASK, "stream": True})


def test_wrong_keys_paths_and_bodies_never_reach_the_script():
    with ScriptedServer(steps(), key="right") as server:
        right = {"Authorization": "Bearer right"}
        assert post(f"{server.url}/responses", Authorization="Bearer wrong")[0] == 401
        assert post(f"{server.url}/files", **right)[0] == 404
        assert post(f"{server.url}/responses", b"[1", **right)[0] == 400
        assert server.requests == []


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("script.json", '["ls"]'),
        ("script.py", "from bakeoff.scripted import steps\nscript = steps('ls')"),
    ],
)
def test_a_script_file_is_served_from_the_command_line(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    command = [sys.executable, "-m", "bakeoff.scripted", name]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert "ls" in message(process.stdout.readline().strip())["content"]
        finally:
            process.kill()


def test_a_file_that_is_no_script_is_refused(tmp_path):
    (tmp_path / "script.json").write_text("{}")
    command = [sys.executable, "-m", "bakeoff.scripted", "script.json"]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert ran.returncode == 2
    assert "expected a JSON list of commands" in ran.stderr
