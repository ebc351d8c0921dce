# ruff: noqa: F811
"""Each setting's row on the built site has an address, and the search finds it."""

from dataclasses import fields

from playwright.sync_api import expect
from test_site import base, browser, page  # noqa: F401

import dietcoke_nb as dc


def test_searching_for_a_settings_name_finds_its_row_first(page, base):
    page.goto(base)
    page.locator("#quarto-search button").click()
    names, first, found = [field.name for field in fields(dc.Settings)], page.locator(".search-result-link").first, {}
    for name in names:
        page.locator(".aa-Input").fill(name)
        page.wait_for_function(  # until the last name's results are gone
            "name => document.querySelector('.search-result-link')?.search == '?q=' + name", arg=name
        )
        found[name] = first.evaluate("a => a.pathname + a.hash")
    assert found == {name: f"/guides/settings.html#{name}" for name in names}


def test_a_settings_link_shows_its_row(page, base):
    page.goto(base + "guides/settings.html#min_confidence")
    row = page.locator("tr:has(#min_confidence:target)")
    expect(row).to_be_in_viewport()
    expect(row).to_contain_text("a number from 0 to 1")
    assert row.locator("a.anchorjs-link").evaluate("a => a.hash") == "#min_confidence"
