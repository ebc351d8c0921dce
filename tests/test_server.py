"""Model servers: faults against a mock, and the real thing against `transformers serve`. Both on loopback."""

import json
import re
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from fakes import Fake, fake_vqa, noise, write_quiz

import dietcoke_nb as dc
from dietcoke_nb.models.causal import CausalLM
from dietcoke_nb.models.server import ServerLM
from dietcoke_nb.runs.runs import run
from dietcoke_nb.support.protocols import Reply, Request

KEY = "sk-made-up-for-this-test"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        mock, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with mock.lock:
            mock.seen.append((time.monotonic(), self.headers["Authorization"], self.path))
            mock.busy += 1
            mock.most, step = max(mock.most, mock.busy), mock.script.pop(0) if mock.script else {}
        time.sleep(step.get("sleep", 0))
        text = step.get("text", " Tea.")
        choice = {"text": text, "message": {"content": text}, "finish_reason": step.get("finish", "stop")}
        if body.get("echo") and mock.echoes:
            tokens = ["<s>", *re.findall(r"\s*\S+", body["prompt"]), " more"]
            values = [None, *(-len(token) - ("cup" not in body["prompt"]) for token in tokens[1:])]
            choice |= {"text": body["prompt"] + " more", "logprobs": {"tokens": tokens, "token_logprobs": values}}
        with mock.lock:
            mock.busy -= 1
        with suppress(OSError):
            self.send_response(step.get("status", 200))
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After", "1" if step.get("status") == 429 else "0.01")
            self.send_header("Content-Length", len(content := json.dumps(step.get("body", {"choices": [choice]}))))
            self.end_headers()
            self.wfile.write(content.encode())

    def log_message(self, *args):
        pass


@pytest.fixture
def mock(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    vars(server).update(lock=threading.Lock(), seen=[], script=[], busy=0, most=0, echoes=False)
    server.lm = lambda **options: ServerLM("m", url=f"http://127.0.0.1:{server.server_port}/v1", **options)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def served(lm, method="img2llm", **roles):
    vqa = fake_vqa(method, cache=True)
    vqa.models = dc.Models(**vars(vqa.models) | {"answerer": lm, "explainer": lm} | roles)
    return vqa


def test_retries_respect_a_rate_limit_and_survive_a_time_out(mock):
    mock.script += [{"status": 429}, {"status": 503}, {"sleep": 3}]
    assert mock.lm(timeout=1).generate([Request("Hi", 5)]) == [Reply(" Tea.")]
    assert len(mock.seen) == 4 and mock.seen[1][0] - mock.seen[0][0] >= 1


def test_concurrency_is_bounded(mock):
    mock.script += [{"sleep": 0.2}] * 9
    assert len(mock.lm(concurrency=3).generate([Request("Hi", 5)] * 9)) == 9 and 1 < mock.most <= 3


def test_empty_cut_off_and_chat_only_replies(mock):
    mock.script += [{"text": None}, {"text": "It is", "finish": "length"}, {"text": "Tea. And", "finish": "length"}]
    requests = [Request(("Hi",), 5), Request(("Hi",), 5), Request("Hi", 5, r"\.")]
    assert mock.lm(concurrency=1, completions=False).generate(requests) == [
        Reply(""),
        Reply("It is", False),
        Reply("Tea."),
    ]
    assert {path for *_, path in mock.seen} == {"/v1/chat/completions"}


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ({"status": 401, "body": {"error": KEY}}, r"refused the key in \$OPENAI_API_KEY"),
        ({"status": 500, "body": {"error": f"bad {KEY}"}}, r"bad \[key\]"),
        ({"status": 400, "body": {"error": "maximum context length"}}, "window=TOKENS"),
        ({"body": {"choices": []}}, "no completion"),
    ],
)
def test_failures_are_one_line_without_the_key(mock, step, message):
    mock.script += [step] * 2
    with pytest.raises(dc.DietCokeError, match=message) as caught:
        mock.lm(retries=1).generate([Request("Hi", 5)])
    assert KEY not in str(caught.value) and "\n" not in str(caught.value)


def test_attribution_falls_back_and_says_how(mock):
    with pytest.raises(dc.InputError, match="proxy=NAME"):
        served(mock.lm()).ask(noise(0), "What?")
    assert (
        served(mock.lm(), proxy=Fake()).ask(noise(0), "What?").candidates[0].attribution == "gradcam on a proxy model"
    )
    mock.echoes = True
    assert mock.lm().score([("A cup of", " hot tea")]) == [-8]
    assert served(mock.lm()).ask(noise(0), "What?").candidates[0].attribution == "deletion"


def test_the_key_reaches_only_the_server(mock, tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    run(served(mock.lm(), proxy=Fake()), write_quiz(tmp_path, 2), out=tmp_path / "run")
    assert {header for _, header, _ in mock.seen} == {f"Bearer {KEY}"} and KEY not in str(capfd.readouterr())
    assert not any(KEY.encode() in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())


def test_a_real_transformers_serve(tmp_path, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    name, requests = "HuggingFaceTB/SmolLM2-135M-Instruct", [Request("One, two,", 6), Request(("Name a drink.",), 6)]
    expected = (local := CausalLM(name, device="cpu")).generate(requests)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [Path(sys.executable).with_name("transformers"), "serve", "--host", "127.0.0.1", "--port", str(port)]
    with open(tmp_path / "log", "w") as log:
        server = subprocess.Popen([*command, "--device", "cpu", "--dtype", "float32"], stdout=log, stderr=log)
    try:
        for _ in range(240):
            assert server.poll() is None, (tmp_path / "log").read_text()
            with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=5):
                break
            time.sleep(0.5)
        lm = dc.load(answerer=f"{name}@http://127.0.0.1:{port}/v1").models.answerer
        assert [r.text.strip() for r in lm.generate(requests)] == [r.text.strip() for r in expected]
        vqa = served(lm, "dietcoke", proxy=local).change(
            captions=2, pairs=2, long_tokens=24, short_tokens=24, rationale_tokens=16
        )
        result = vqa.ask(noise(0), "What is near the cup?")
        assert result.answer and result.candidates[0].attribution == "gradcam on a proxy model"
    finally:
        server.kill()
        server.wait()
