"""Reports of real runs, as a browser without a network shows them."""

import csv
import importlib
import json
import shutil
import subprocess
from operator import itemgetter

import numpy as np
import pandas as pd
import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

import testbed
from testbed.evidence.studies import scaling
from testbed.report.page import Page
from testbed.scenario import bundled
from tests.browser import chromium, show
from tests.scenarios import FABRICLAB, dumbbell, flow

pytestmark = pytest.mark.xdist_group("reports")

TRANSFER = dumbbell({"w": flow(size="1MB")})
OVERLAPPING_TEXT = """
const found = [];
for (const svg of document.querySelectorAll('.chart svg')) {
  const texts = [...svg.querySelectorAll('text')].filter(
    text => text.textContent && text.getAttribute('opacity') != '0');
  const boxes = texts.map(text => text.getBoundingClientRect());
  boxes.forEach((a, i) => boxes.slice(0, i).forEach((b, j) => {
    const wide = Math.min(a.right, b.right) - Math.max(a.left, b.left);
    const high = Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top);
    if (wide > 1 && high > 3) found.push([texts[i].textContent, texts[j].textContent]);
  }));
}
return found;
"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    """A run with something for every chart."""
    job = {"kind": "training", "layers": 2, "iterations": 2, "class": "rdma", "start": "1ms"}
    workloads = {
        "job": job | {"compute_per_layer": "300us", "gradients_per_layer": "32MB"},
        "burst": flow("east/*", size="32MB", **{"class": "rdma"}),
        "bulk": flow("east/*", "west/1", until="job", transport="tcp", cc="reno"),
        "ping": flow(until="job", period="100us") | {"kind": "probe"},
    }
    rdma = {
        "dscp": 3,
        "pfc": {"xoff": "2MB"},
        "ecn": {"min": "1MB", "max": "8MB", "probability": "1%"},
    }
    top = {"events": [{"at": "2ms", "degrade": "dci/link", "rate": "50%"}], "scale": {"shrink": 32}}
    classes = {"rdma": rdma, "default": {"dscp": 0, "buffer": "2MB"}}
    scenario = dumbbell(workloads, senders=2, receivers=2, classes=classes, **top)
    return testbed.run(scenario, out=tmp_path_factory.mktemp("busy") / "<b>x")


def opened(browser, directory):
    show(browser, directory / "report.html")
    assert browser.execute_script(OVERLAPPING_TEXT) == []
    return {
        figure.get_attribute("id"): figure
        for figure in browser.find_elements(By.TAG_NAME, "figure")
    }


def texts(figure, within=""):
    found = figure.find_elements(By.CSS_SELECTOR, f"svg {within} text")
    return [text.get_attribute("textContent") for text in found]


def heading(browser):
    return browser.find_element(By.TAG_NAME, "h1").text


def download(browser, figure, form, folder):
    browser.execute_cdp_cmd(
        "Page.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(folder)}
    )
    figure.find_element(By.CSS_SELECTOR, f"button[value={form}]").click()
    file = folder / f"{figure.get_attribute('id')}.{form}"
    WebDriverWait(browser, 60, 0.1).until(lambda _: file.exists() and file.stat().st_size)
    return file.read_bytes()


def test_a_runs_page_opens_with_its_finding_and_labels_every_chart(browser, busy):
    figures = opened(browser, busy.directory)
    assert heading(browser) == busy.summary["diagnosis"]["job"]["sentence"]
    assert browser.find_element(By.CLASS_NAME, "title").text.endswith("<b>x")
    titles = " ".join(texts(figures["timeline"], ".role-axis-title"))
    for title in ("depth (MB)", "Marks per", "Drops per", "Paused (%)", "rate (Gb/s)", "Time (ms)"):
        assert title in titles
    assert {"Load (%)", "Packets lost", "east", "switch0"} <= set(texts(figures["topology"]))
    assert {"3 (west/1/0)", "compute", "critical path"} <= set(texts(figures["ranks-0"]))
    assert {"Latency (µs)", "ping, idle"} <= set(texts(figures["latency"]))
    assert "Completion time (ms)" in texts(figures["completion"])


def test_zooming_one_panel_moves_them_all(browser, busy):
    timeline = opened(browser, busy.directory)["timeline"]
    chart = timeline.find_element(By.CSS_SELECTOR, "svg")

    def curves():
        lines = timeline.find_elements(By.CSS_SELECTOR, ".mark-line path")
        return [line.get_attribute("d") for line in lines]

    before = curves()
    browser.execute_script("arguments[0].scrollIntoView()", chart)
    pointer = ScrollOrigin.from_viewport(500, 170)
    ActionChains(browser).key_down(Keys.CONTROL).scroll_from_origin(pointer, 0, -300).key_up(
        Keys.CONTROL
    ).perform()
    WebDriverWait(browser, 20, 0.1).until(lambda _: all(map(str.__ne__, before, curves())))


def test_figures_and_tables_can_be_saved(browser, busy, tmp_path):
    figures = opened(browser, busy.directory)
    assert b"Share of the time" in download(browser, figures["breakdown"], "svg", tmp_path)
    assert download(browser, figures["breakdown"], "png", tmp_path).startswith(b"\x89PNG")
    rows = csv.DictReader(
        download(browser, figures["flows"], "csv", tmp_path).decode().splitlines()
    )
    assert sum(float(row["bytes"]) for row in rows) == busy.flows["bytes"].sum()


def test_a_long_runs_page_stays_small_and_keeps_its_peak(browser, busy, tmp_path):
    """The saved samples are replaced by a million, one of which stands out."""
    directory = shutil.copytree(busy.directory, tmp_path / "long")
    samples = busy.queue_samples.sample(10**6, replace=True, random_state=1, ignore_index=True)
    samples["time_s"] = np.linspace(0, busy.summary["duration_s"], len(samples))
    samples.loc[samples["port"].str.contains("link/0").idxmax(), "peak_bytes"] = 777e6
    samples.to_parquet(directory / "queue_samples.parquet")
    for name in ("sender_samples", "rtts", "requests"):
        pd.concat([getattr(busy, name)] * 50).to_parquet(directory / f"{name}.parquet")
    done = subprocess.run([FABRICLAB, "report", directory, "--figures", "svg"], capture_output=True)
    assert done.returncode == 0, done.stderr

    assert (directory / "report.html").stat().st_size < 4e6
    script = opened(browser, directory)["timeline"].find_element(By.TAG_NAME, "script")
    depths = json.loads(script.get_attribute("textContent"))["vconcat"][1]["layer"][0]
    assert max(row["value"] for row in depths["data"]["values"]) == 777
    assert "Queue depth (MB)" in (directory / "figures/timeline.svg").read_text()


def test_a_run_that_failed_or_cannot_be_trusted_says_so_first(browser, run, guest):
    opened(browser, run(TRANSFER, set={"dci.link.loss": "100%"}, status="failed").directory)
    assert heading(browser).startswith("A workload did not finish. w: ")
    guest("cold_switches")
    opened(browser, run(TRANSFER, trusted=False).directory)
    assert heading(browser).startswith("This run cannot be trusted")


def test_studies_have_pages_in_which_names_stay_text(browser, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["=1+1", "<b>x</b><img src=a onerror=alert(1)>.yaml"]
    for name, cap in zip(names, ("100Gbps", "200Gbps"), strict=True):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"classes: {{default: {{dscp: 0, cap: {cap}}}}}")

    document = testbed.compare(TRANSFER, *names, seeds=2, out="ab")
    figures = opened(browser, tmp_path / "ab")
    assert f"Against =1+1, {names[1]} is better for w.time_s" in heading(browser)
    assert f"{document['metrics']['w.time_s']['change']:+.1%}" in heading(browser)
    assert "Change from A to B (%)" in texts(figures["changes-0"])
    assert not browser.find_elements(By.CSS_SELECTOR, "b, img")

    testbed.sweep(TRANSFER, {"dci.link.distance": ["1km", "10km"], "policy": names}, out="grid")
    figures = opened(browser, tmp_path / "grid")
    assert {"dci.link.distance (km)", "w.time_s (µs)", "=1+1"} <= set(texts(figures["curves-0"]))
    assert "=1+1" in texts(figures["map-0-0"])
    assert not browser.find_elements(By.CSS_SELECTOR, "b, img")
    for text in (
        download(browser, figures["runs"], "csv", tmp_path).decode(),
        (tmp_path / "grid/sweep.csv").read_text(),
    ):
        assert {row["policy"] for row in csv.DictReader(text.splitlines())} == {"'=1+1", names[1]}


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ({"summary.json": None}, "not the directory of a finished run"),
        ({"queues.parquet": "junk"}, "damaged or incomplete"),
        ({"flows.parquet": None}, "flows.parquet: it is missing"),
        ({"summary.json": None, "compare.json": '{"format": 2}'}, "needs a newer fabriclab"),
    ],
)
def test_a_damaged_directory_is_refused_and_keeps_its_page(busy, tmp_path, damage, cause):
    directory = shutil.copytree(busy.directory, tmp_path / "copy")
    for name, text in damage.items():
        (directory / name).write_text(text) if text else (directory / name).unlink()
    with pytest.raises(testbed.InputError, match=cause):
        testbed.draw_report(directory)
    assert (directory / "report.html").read_bytes() == (busy.directory / "report.html").read_bytes()


def test_a_slice_of_a_study_runs_and_draws_its_page(browser, tmp_path, monkeypatch):
    wanted = [("dcqcn", 1, 16), ("dcqcn", 1, 64)]
    points = [
        point
        for point in scaling.points()
        if itemgetter("cc", "seed", "factor")(point.labels) in wanted
    ][:2]
    monkeypatch.setattr(scaling, "points", lambda: points)
    table = testbed.study("scaling", out=tmp_path / "study")
    assert (len(table), table.attrs["warnings"]) == (2, [])
    assert opened(browser, tmp_path / "study")
    assert "in 0 of 1 cases" in heading(browser)
    assert list((tmp_path / "study/figures").glob("*.svg"))


@pytest.mark.parametrize("name", bundled.STUDIES)
def test_a_study_s_table_draws_the_finding_that_its_page_quotes(browser, tmp_path, name):
    topic = importlib.import_module(f"testbed.evidence.studies.{name.replace('-', '_')}")
    finding, sections = topic.report(pd.read_csv(bundled.STUDIES[name] / "study.csv"))
    Page(name, finding, sections).write(tmp_path / "report.html")
    assert opened(browser, tmp_path)
    assert finding in " ".join((bundled.STUDIES[name] / "README.md").read_text().split())
