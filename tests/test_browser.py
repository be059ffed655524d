"""The course in headless Chromium. Each step waits for its result, never for a fixed time."""

import io
import json
import os
import subprocess
import sys
import time
from urllib.parse import urlsplit

import nbformat
import numpy as np
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from handkit.course.lab import COURSE, FIRST_NOTEBOOK
from handkit.course.slides import write_slides
from handkit.scenes import HandScenes
from tools.run_notebooks import BROWSER_FLAGS, find_browser

PATIENCE_SECONDS = 180
LAB_SETTINGS = {
    "notebook-extension/tracker": {"windowingMode": "none"},  # so that cells out of view are in the page
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
}


@pytest.fixture(scope="module")
def browser():
    try:
        executable = find_browser()
    except SystemExit as missing:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(missing))
    expect.set_options(timeout=1000 * PATIENCE_SECONDS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=BROWSER_FLAGS)


@pytest.fixture
def page(browser):
    """A page that fails its test by asking for anything from another machine."""
    page, outside = browser.new_page(viewport={"width": 1100, "height": 900}), []
    page.set_default_timeout(1000 * PATIENCE_SECONDS)
    page.route(
        lambda url: urlsplit(url).hostname not in (None, "127.0.0.1"),
        lambda route: (outside.append(route.request.url), route.abort()),
    )
    yield page
    page.close()
    assert outside == []


@pytest.fixture
def lab_url(tmp_path):
    """`handkit lab`, on a copy of lesson 00 that ends with lesson 01's sliders, so that one kernel does for both."""
    notebook = nbformat.read(COURSE / FIRST_NOTEBOOK, as_version=4)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.update(outputs=[], execution_count=None)
    notebook.cells.append(
        new_code_cell("from handkit.course.widgets.hands import hand_sliders\nhand_sliders()")
    )
    (tmp_path / "course/notebooks").mkdir(parents=True)
    nbformat.write(notebook, tmp_path / "course" / FIRST_NOTEBOOK)

    config, runtime, log = tmp_path / "config", tmp_path / "runtime", tmp_path / "lab.log"
    for name, values in LAB_SETTINGS.items():
        path = config / f"lab/user-settings/@jupyterlab/{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps(values))
    settings = {
        "ServerApp": {"ip": "127.0.0.1", "port": 0},
        "LabApp": {"open_browser": False, "expose_app_in_browser": True},
    }
    (config / "jupyter_server_config.json").write_text(json.dumps(settings))
    folders = {
        "JUPYTER_CONFIG_DIR": config,
        "JUPYTER_RUNTIME_DIR": runtime,
        "IPYTHONDIR": tmp_path / "ipython",
    }
    with log.open("w") as output:
        command = [sys.executable, "-m", "handkit", "lab", tmp_path / "course"]
        variables = os.environ | {name: str(folder) for name, folder in folders.items()}
        server = subprocess.Popen(
            command, env=variables, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    try:
        wait_for(lambda: server.poll() is not None or "is running at" in log.read_text(), "JupyterLab")
        assert server.poll() is None, log.read_text()
        about = json.loads(wait_for(lambda: next(runtime.glob("jpserver-*.json")).read_text(), "its address"))
        yield f"{about['url']}?token={about['token']}"
    finally:
        server.terminate()
        server.wait()
        print(log.read_text())  # shown if the test fails


def wait_for(result, what):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := result()):
        assert time.monotonic() < deadline, f"Gave up waiting for {what}"
        time.sleep(0.2)
    return value


def drawn_hands(plot, unlike=False):
    """Which pixels have the hands' blue or orange, once they are many, and many differ from an earlier answer."""

    def look():
        red, green, blue = np.array(Image.open(io.BytesIO(plot.screenshot())).convert("RGB"), int).T
        hands = ((blue > red + 60) & (green > red + 30)) | ((red > blue + 80) & (green > blue + 50))
        return [hands] if min(hands.sum(), (hands != unlike).sum()) > 1500 else None

    return wait_for(look, "hands to be drawn, or to change")[0]


def test_a_lesson_runs_and_its_meshes_follow_a_slider_and_a_photo(page, lab_url, tmp_path):
    page.goto(lab_url)
    page.wait_for_function(
        "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
    )
    page.evaluate(
        "jupyterapp.commands.execute('notebook:run-all-cells').then(() => { window.ran = true }); 0"
    )
    page.wait_for_function("window.ran")
    errors = page.locator('[data-mime-type="application/vnd.jupyter.stderr"]')
    assert not errors.count(), "\n".join(errors.all_inner_texts())

    sliders = page.locator(".jp-CodeCell").last
    plot = sliders.locator(".js-plotly-plot")
    relaxed = drawn_hands(plot)
    box = plot.bounding_box()
    page.mouse.move(box["x"] + 300, box["y"] + 200)
    page.mouse.down()
    page.mouse.move(box["x"] + 330, box["y"] + 200, steps=3)
    page.mouse.up()
    relaxed, eye = drawn_hands(plot, unlike=relaxed), "plot => plot._fullLayout.scene._scene.getCamera().eye"
    viewpoint = plot.evaluate(eye)
    turn = sliders.locator(".widget-slider", has_text="turn wrist").locator(".noUi-base")
    turn.click(position={"x": 0.75 * turn.bounding_box()["width"], "y": 2})
    drawn_hands(plot, unlike=relaxed)
    assert plot.evaluate(eye) == pytest.approx(viewpoint, abs=0.05)

    photos, hands = page.locator(".jp-CodeCell", has=page.locator(".widget-upload")), False
    for index in (7, 0):
        photo = tmp_path / f"photo_{index}.jpg"
        Image.fromarray(HandScenes("frontal", "test").frame(index).image.numpy()).save(photo)
        with page.expect_file_chooser() as chooser:
            photos.locator(".widget-upload").click()
        chooser.value.set_files(photo)
        expect(photos).to_contain_text(f"{photo.name}:")
        hands = drawn_hands(photos.locator(".js-plotly-plot"), unlike=hands)
    assert not errors.count(), "\n".join(errors.all_inner_texts())


def test_slides_break_at_headings_and_hide_nothing_but_solutions(page, tmp_path):
    paragraphs = [f"Paragraph {number}." for number in range(30)]
    cells = [
        new_markdown_cell("# Title\nShort.\n## Long prose\n" + "\n\n".join(paragraphs)),
        new_markdown_cell("## Long code"),
        new_code_cell("\n".join(f"line_{number}" for number in range(80))),
        new_markdown_cell(
            "### Exercise\nTry.\n\n<details><summary>Solution</summary>\n\nThe answer\n\n</details>"
        ),
    ]
    nbformat.write(new_notebook(cells=cells), tmp_path / "lesson.ipynb")
    page.goto(write_slides(tmp_path / "lesson.ipynb").as_uri())
    in_view = """() => {
        const slide = document.querySelector(".shown"), frame = slide.getBoundingClientRect();
        const inside = (box) => box.top >= frame.top && box.bottom <= frame.bottom;
        return [...slide.querySelectorAll("h1, h2, h3, p, .n")]
            .filter((part) => part.checkVisibility() && inside(part.getBoundingClientRect()))
            .map((part) => part.textContent);
    }"""
    views = []
    for _ in range(10):
        views.append(page.evaluate(in_view))
        page.keyboard.press("PageDown")
    assert views[0] == ["Title", "Short."]
    assert views[-1] == ["Exercise", "Try."]
    assert {text for view in views for text in view} >= {*paragraphs, *cells[2].source.split()}
    page.get_by_text("Solution").click()
    assert "The answer" in page.evaluate(in_view)


def test_a_figure_on_a_slide_comes_alive(page, tmp_path):
    page.goto(write_slides(COURSE / FIRST_NOTEBOOK, tmp_path / "slides.html").as_uri())
    plot = page.locator(".plot[data-figure*=mesh3d]").first
    plot.evaluate(
        "plot => location.hash = [...document.querySelectorAll('section')].indexOf(plot.closest('section')) + 1"
    )
    plot.hover()
    expect(plot.locator("img")).to_have_count(0)
    drawn_hands(plot)
