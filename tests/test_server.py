"""Model servers: faults against a mock, and the real thing against `transformers serve`. Both on loopback."""

import json
import math
import os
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
import transformers as T
from fakes import Fake, fake_vqa, noise, write_quiz

import dietcoke_nb as dc
from dietcoke_nb.models.causal import CausalLM
from dietcoke_nb.models.server import ServerLM
from dietcoke_nb.runs._pipeline import identities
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
        mock.bodies.append(body)
        step = mock.rule(body) or step
        time.sleep(step.get("sleep", 0))
        text = step.get("text", " Tea.")
        choice = {"text": text, "message": {"content": text}, "finish_reason": step.get("finish", "stop")}
        choice |= step.get("choice", {})
        if body.get("echo") and mock.echoes:
            tokens = ["<s>", *re.findall(r"\s*\S+", body["prompt"]), " more"]
            values = [None, *(-len(token) - ("cup" not in body["prompt"]) for token in tokens[1:])]
            tokens = list(map(mock.spelling, tokens))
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
    vars(server).update(
        bodies=[], rule=lambda body: None, spelling=str, url=f"http://127.0.0.1:{server.server_port}/v1"
    )
    server.lm = lambda **options: ServerLM("m", url=server.url, **options)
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


@pytest.mark.parametrize(
    "spelling", [str, str.strip, lambda t: t.replace(" ", "Ġ"), lambda t: t if t.isascii() else ""]
)
def test_scores_do_not_depend_on_how_tokens_are_spelled(mock, spelling):
    mock.echoes, mock.spelling = True, spelling
    pairs = [
        ("A cup of", " hot tea"),
        ("A cup é of", " thé é"),
        ("A cup of a b c", " a b c d e f"),
        ("A cup o", "f tea"),
    ]
    assert mock.lm().score(pairs) == [-8, -6, -12, -7]


def test_ollama_is_given_plain_prompts_raw(mock):
    def ollama(body):
        if body.get("raw"):
            return {"body": {"response": " three\nfour", "done_reason": "length"}}
        return {"body": {"system_fingerprint": "fp_ollama", "choices": [{"text": "Nice counting!"}]}}

    mock.rule, lm = ollama, mock.lm(concurrency=1)
    assert lm.generate([Request("One, two,", 5, "\n")] * 2) == [Reply(" three\n")] * 2 and not lm.can_score
    assert [path for *_, path in mock.seen][:3] == ["/v1/completions", "/api/generate", "/api/generate"]
    assert mock.bodies[1]["options"]["num_predict"] == 5


def test_refused_fields_are_replaced_or_left_out_and_extra_body_is_sent(mock):
    def strict(body):
        for field, said in [
            ("max_tokens", "Use 'max_completion_tokens' instead."),
            ("temperature", "No 'temperature'."),
        ]:
            if field in body:
                return {"status": 400, "body": {"error": {"message": said}}}

    mock.rule, lm = strict, mock.lm(concurrency=1, extra_body={"reasoning_effort": "low"})
    with pytest.warns(UserWarning, match="takes no temperature"):
        assert lm.generate([Request(("Hi",), 5)] * 2) == [Reply(" Tea.")] * 2
    assert (
        len(mock.bodies) == 4
        and mock.bodies[-1].items() >= {"max_completion_tokens": 5, "reasoning_effort": "low"}.items()
    )
    assert lm.identity != mock.lm().identity


@pytest.mark.parametrize("thought", [{"content": "<think>Hm"}, {"content": None, "reasoning": "Hm"}])
def test_a_servers_thinking_is_turned_off_or_reported(mock, thought):
    step = {"choice": {"message": thought}, "finish": "length"}
    mock.rule = lambda body: {"text": "<think></think> Tea."} if "chat_template_kwargs" in body else step
    assert mock.lm().generate([Request(("Hi",), 5)]) == [Reply("Tea.")]
    mock.rule = lambda body: step
    with pytest.warns(UserWarning, match="whole reply on thinking"):
        assert mock.lm().generate([Request(("Hi",), 5)]) == [Reply("")]


@pytest.mark.parametrize("tells", [False, True])
def test_a_served_vision_model_gives_the_default_method_with_no_local_weights(mock, tells):
    def vision(body):
        content = body["messages"][-1]["content"]
        text = content if isinstance(content, str) else content[1]["text"]
        if "very brief" in text or "What is it" not in text or isinstance(content, str):
            reply = "B" if "B. tea" in text else "No." if "a dog" in text else "Tea."
        else:
            reply = "Milk." if "Answer briefly" in text else "It is tea."
        logprobs = {"content": [{"logprob": -0.1}, {"logprob": -0.2}]} if tells else None
        return {"text": reply, "choice": {"logprobs": logprobs}}

    mock.rule, vqa = vision, dc.load(vlm=f"m@{mock.url}")
    assert {identity["url"] for identity in identities(vqa).values()} == {mock.url}
    result = vqa.ask(noise(0), "What is it?")
    share = math.exp(-0.3) if tells else 5 / 6
    assert (result.answer, result.confidence) == ("tea", pytest.approx((6 * share + 2) / 8))
    assert "agreement between samples" in repr(result) and result.candidates[0].automatic_rationale
    assert any("data:image/jpeg;base64," in str(body) for body in mock.bodies)
    assert vqa.ask(noise(0), "Which?", ["milk", "tea"]).answer == "tea"
    assert vqa.ask(noise(0), "What breed is the dog?").doubt == "no dog is visible"
    assert isinstance(dc.load(vlm=f"m@{mock.url}", answerer=Fake()).models.answerer, Fake)


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    """The URL of a real `transformers serve`."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port, log = probe.getsockname()[1], tmp_path_factory.mktemp("serve") / "log"
    command = [Path(sys.executable).with_name("transformers"), "serve", "--host", "127.0.0.1", "--port", str(port)]
    command += ["--device", "cpu", "--dtype", "float32"]
    one_thread = os.environ | {"OMP_NUM_THREADS": "1"}  # its threads would wait for the cores that the notebooks hold
    with open(log, "w") as file:
        server = subprocess.Popen(command, env=one_thread, stdout=file, stderr=file)
    try:
        for _ in range(240):
            assert server.poll() is None, log.read_text()
            with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=5):
                break
            time.sleep(0.5)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        server.kill()
        server.wait()


def test_a_real_language_server(real, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    name, requests = "HuggingFaceTB/SmolLM2-135M-Instruct", [Request("One, two,", 6), Request(("Name a drink.",), 6)]
    expected = (local := CausalLM(name, device="cpu")).generate(requests)
    lm = dc.load(answerer=f"{name}@{real}").models.answerer
    assert [r.text.strip() for r in lm.generate(requests)] == [r.text.strip() for r in expected]
    vqa = served(lm, "dietcoke", proxy=local).change(
        captions=2, pairs=2, long_tokens=24, short_tokens=24, rationale_tokens=16
    )
    result = vqa.ask(noise(0), "What is near the cup?")
    assert result.answer and result.candidates[0].attribution == "gradcam on a proxy model"


def test_a_real_vision_server(real, tmp_path, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    name = "HuggingFaceTB/SmolVLM-256M-Instruct"
    processor = T.AutoProcessor.from_pretrained(name, do_image_splitting=False)  # it would encode the photo 13 times
    for part in (processor, T.AutoModelForImageTextToText.from_pretrained(name)):
        part.save_pretrained(tmp_path)
    vqa = dc.load(vlm={"name": f"{tmp_path}@{real}", "samples": 2}, strategies=["glance", "direct"], rationale_tokens=8)
    result = vqa.ask(dc.sample_photo("chelsea"), "What animal is this?")
    assert result.answer == "cat" and "cat" in result.captions[0] and "agreement" in result.confidence_kind
