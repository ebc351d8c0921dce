"""The widgets in a real JupyterLab on loopback, with the small preset."""

import json
import os
import re
import secrets
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import pytest
from chromium import SHOTS, browser_page
from playwright.sync_api import expect

import dietcoke_nb as dc

QUESTION = "Which stimulant does this drink contain?"
KERNEL = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
PATIENCE = 600_000  # milliseconds; the models may have to be downloaded


@pytest.fixture
def lab(tmp_path):
    """Opens a notebook of one cell in JupyterLab, runs it, and gives the page and the cell's output."""
    token, private = secrets.token_hex(), tmp_path / "jupyter"
    folders = {f"JUPYTER{name}_DIR": str(private) for name in ("_RUNTIME", "_CONFIG", "LAB_SETTINGS", "LAB_WORKSPACES")}
    command = [
        Path(sys.executable).with_name("jupyter-lab"),
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
    ]
    command += ["--LabApp.news_url=None", "--LabApp.extension_manager=readonly", "--LabApp.expose_app_in_browser=True"]
    command += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | folders | {"JUPYTER_TOKEN": token}) as server:
        try:
            while not (found := [path for path in private.glob("jpserver-*.json") if path.stat().st_size]):
                assert server.poll() is None, "JupyterLab did not start"
                time.sleep(0.2)
            with browser_page(1150, 2600) as page:

                def run(code):
                    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
                    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
                    nbformat.write(notebook, tmp_path / "try.ipynb")
                    page.set_default_timeout(120_000)
                    page.goto(f"{json.loads(found[0].read_text())['url']}doc/tree/try.ipynb?token={token}")
                    page.wait_for_function(f"{KERNEL}?.status === 'idle'")
                    page.evaluate("() => { window.jupyterapp.commands.execute('notebook:run-all-cells') }")
                    return page, page.locator(".jp-OutputArea-output .widget-vbox").first

                yield run
        finally:
            server.terminate()


def test_upload_ask_and_delete_a_sentence(lab, tmp_path):
    page, widget = lab("import dietcoke_nb as dc\ndc.explore(dc.load('small'))")
    photo, broken = tmp_path / "<i>$5$ cup.png", tmp_path / "broken.jpg"
    dc.sample_photo("coffee").image.save(photo)
    broken.write_text("not a photo")
    for file, shown in [(broken, "broken.jpg: not a readable"), (photo, photo.name)]:
        with page.expect_file_chooser() as chooser:
            widget.get_by_role("button", name="Upload").click()
        chooser.value.set_files(file)
        expect(widget).to_contain_text(shown, timeout=60_000)
    assert widget.locator("mjx-container").count() == 0

    widget.get_by_label("Question").fill(QUESTION)
    widget.get_by_role("button", name="Ask").click()
    expect(widget.get_by_alt_text("Patch relevance")).to_be_visible(timeout=PATIENCE)
    expect(widget).not_to_contain_text("Mechanistic:")  # the stages come one by one
    expect(widget).to_contain_text("Mechanistic:", timeout=PATIENCE)
    expect(widget).not_to_contain_text("Explaining and choosing", timeout=PATIENCE)
    expect(widget.locator(".dietcoke-answer")).to_have_text(re.compile("caffeine|coffee"))
    widget.screenshot(path=SHOTS / "explorer.jpg")

    sentences = widget.locator("textarea")
    count, first = sentences.count(), sentences.first.input_value()
    widget.get_by_role("button", name="Delete").first.click()
    expect(sentences).to_have_count(count - 1, timeout=PATIENCE)
    expect(widget).not_to_contain_text("Explaining and choosing", timeout=PATIENCE)
    assert sentences.first.input_value() != first

    sentences.first.fill("The stimulant in this drink is theobromine.")
    sentences.first.blur()
    expect(widget).to_contain_text("captions → theobromine", timeout=PATIENCE)
    expect(widget.get_by_role("alert")).to_have_count(0)


def test_browse_a_run(lab, tmp_path):
    asked = {
        "coffee": (QUESTION, "caffeine"),
        "chelsea": ("What animal is this?", "cat"),
        "rocket": ("What is this?", "$a$"),
    }
    for name in asked:
        dc.sample_photo(name).image.save(tmp_path / f"{name}.png")
    rows = [f"{name},{name}.png,{question},{answer}\n" for name, (question, answer) in asked.items()]
    (tmp_path / "quiz.csv").write_text("id,image,question,answer\n" + "".join(rows))
    code = "import dietcoke_nb as dc\nfrom dietcoke_nb.runs.runs import run\n"
    _, widget = lab(
        code + "dc.browse(run(dc.load('small', method='direct'), 'quiz.csv', out='run', progress=False), 'quiz.csv')"
    )
    expect(widget).to_contain_text("Id: coffee", timeout=PATIENCE)
    widget.get_by_role("button", name="Next").click()
    expect(widget).to_contain_text("Id: chelsea", timeout=30_000)
    widget.screenshot(path=SHOTS / "browser.jpg")
    widget.get_by_role("button", name="wrong").click()
    expect(widget).not_to_contain_text("Id: chelsea", timeout=30_000)
    widget.get_by_role("button", name="Next").click()
    expect(widget).to_contain_text("Gold: $a$", timeout=30_000)


def test_ask_shows_its_stages_and_then_only_the_result(lab):
    code = "import dietcoke_nb as dc\nvqa = dc.load('small', method='standard', cache=False)\n"
    page, _ = lab(code + f"vqa.ask(dc.sample_photo(), {QUESTION!r})")
    output = page.locator(".jp-OutputArea").first
    expect(output).to_contain_text("Looking at the photo…", timeout=PATIENCE)
    expect(output.locator(".dietcoke-answer")).to_have_text(re.compile("caffeine|coffee"), timeout=PATIENCE)
    expect(output).not_to_contain_text("…")
