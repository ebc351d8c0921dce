"""The playgrounds after the browser's Back, and on a phone."""

import numpy as np
import pytest
from chromium import browser_page
from fakes import Fake

from dietcoke_nb.support.protocols import Trace
from dietcoke_nb.support.values import Example, Prompt
from dietcoke_nb.views._course import attribution_playground, memory_playground

SENTENCES = [
    "A small red cup stands on a matching saucer, with a silver spoon beside it, on a worn wooden table.",
    "Coffee contains caffeine.",
    "The drink is topped with a light brown foam.",
]
# The site's type, cells and margins
SITE = """<!doctype html><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<style>body { font: 17px sans-serif; margin: 0 26px 0 52px }
.table > :not(caption) > * > * { padding: .5rem }</style>"""


def attribution():
    prompt = Prompt("Please answer questions according to the given context with only one word.\nContext:")
    prompt = prompt.add_sentences(SENTENCES).add("\nQuestion: Which stimulant does this drink contain?\nAnswer:")
    [trace] = Fake().trace([(prompt.text, " caffeine")], "all")
    layers = np.random.default_rng(0).random((2, 8, 1, 1, len(trace.offsets)))
    return attribution_playground(Trace(*layers, trace.offsets), prompt, [-0.344, 0.858, 0.421])


def memory():
    features = np.random.default_rng(0).normal(size=(11, 8))
    examples = [Example("", f"Is there a motorcycle in picture {n}?", "yes") for n in range(10)]
    return memory_playground(features[1:], features[0], examples)


@pytest.fixture(scope="module")
def phone():
    with browser_page(390, 560) as page:  # what the browser's bars and the site's leave of the screen
        yield page


@pytest.fixture(params=[attribution, memory])
def page(request, phone, tmp_path):
    (file := tmp_path / "chapter.html").write_text(SITE + request.param().data, encoding="utf-8")
    phone.goto(file.as_uri())
    return phone


def state(page):
    controls = page.locator("select, input").evaluate_all("controls => controls.map(control => control.value)")
    return controls, page.locator("tbody").inner_text()


def test_after_back_the_results_are_those_of_the_controls(page, tmp_path):
    first = state(page)
    page.locator("select").select_option(index=1)
    page.locator("input").first.fill("3")
    changed = state(page)
    assert changed[0] != first[0] and changed[1] != first[1]
    (elsewhere := tmp_path / "next.html").write_text("The next chapter")
    page.goto(elsewhere.as_uri())
    page.go_back()
    assert state(page) in (first, changed)


def test_the_controls_and_the_whole_result_share_a_phones_screen(page):
    size = page.evaluate("[document.documentElement.scrollWidth, document.documentElement.scrollHeight]")
    assert size == [390, 560]
