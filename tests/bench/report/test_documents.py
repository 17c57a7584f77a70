"""The report in Chromium and the tables in pdflatex. Run by `make test-documents`."""

import shutil
import subprocess

import pytest

pytestmark = pytest.mark.browser

HOSTILE = "</script><img src=x onerror=alert(1)>$\\{&"
OFFLINE = (
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
)


def falling_from(start):
    return lambda x, seed: {"accuracy": start - x / 20 + seed / 100, "nll": 2 - start + x}


@pytest.fixture
def page(file_runs, command, tmp_path):
    """The open report. It must ask for no other file, and log no error."""
    for method, start in (("b", 0.7), (HOSTILE, 0.8), ("a", 0.6)):
        file_runs(method, falling_from(start), dataset=HOSTILE)
    assert command("report")[0] == 0
    address, troubles = (tmp_path / "results/report.html").as_uri(), []
    chromium = shutil.which("chromium")
    assert chromium, "chromium is not on PATH"
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium, args=OFFLINE).new_page()
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda trouble: troubles.append(str(trouble)))
        page.on("request", lambda request: troubles.append(request.url))
        page.goto(address)
        yield page
    assert troubles == [address]


def test_choosers_drive_the_table_and_the_chart(page):
    def row():
        return page.locator(".detail tbody tr").last.locator("td").all_inner_texts()

    assert row()[1].split() == ["0.6600", "±", "0.0248"]
    assert page.locator(".chart title").count() == 3 * 7
    page.select_option(".shift", index=1)
    page.select_option(".metric", "nll")
    assert [cell.split()[0] for cell in row()] == ["1.3000", "4.8000"]
    assert page.locator(".chart title").count() == 3 * 2
    page.locator(".legend button").first.click()
    assert page.locator(".chart title").count() == 2 * 2


def test_a_heading_sorts_the_best_first_and_names_stay_text(page):
    heading = page.locator(".overview th button").nth(1)
    for order in ([HOSTILE, "b", "a"], ["a", "b", HOSTILE]):
        heading.click()
        assert page.locator(".overview tbody th").all_text_contents() == order
    assert page.locator("h2").first.text_content() == HOSTILE


def test_the_page_fits_a_phone_and_follows_the_dark_setting(page):
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    reds = []
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        reds.append(page.evaluate("+getComputedStyle(document.body).color.match(/\\d+/)[0]"))
    assert reds[0] < 64 and reds[1] > 192


def test_latex_compiles_and_shows_names_as_text(file_runs, command, tmp_path):
    names = [r"\undefined{x} 50% $a^b_c$ #1 & ~", "[x] *<|> --y !`", "Größe ł ő α ą 中 😀 \x07"]
    for index, name in enumerate(names):
        file_runs(name, falling_from(0.5 + index / 10), dataset=names[0] + names[2], shift=name)
    tables = [command("compare", "--format", "latex", "--by", by)[1] for by in ("set", "shift")]
    start = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}\listoftables"
    (tmp_path / "tables.tex").write_text("\n".join([start, *tables, r"\end{document}"]))
    for _ in range(2):
        subprocess.run(["pdflatex", "-halt-on-error", "-no-shell-escape", "tables"], check=True)
    text = subprocess.check_output(["pdftotext", "tables.pdf", "-"], text=True)
    for part in (r"\undefined{x} 50% $a", "#1 &", "[x] *<|> --y", "α", "(U+4E2D)", "±"):
        assert part in text
