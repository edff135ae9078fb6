"""Opening our pages in headless Chromium, cut off from every network."""

import base64
import contextlib
import os
import re
import shutil
import tempfile

from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

LAPTOP = 1280, 800


@contextlib.contextmanager
def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with tempfile.TemporaryDirectory() as profile:
        flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
        flags += " disable-component-update disable-sync" + " no-sandbox" * (os.geteuid() == 0)
        for flag in (
            *flags.split(),
            f"user-data-dir={profile}",
            "host-resolver-rules=MAP * ^NOTFOUND",
        ):
            options.add_argument(f"--{flag}")
        service = webdriver.ChromeService(shutil.which("chromedriver"))
        with webdriver.Chrome(options, service) as browser:
            browser.set_window_size(*LAPTOP)
            browser.set_network_conditions(offline=True, latency=0, throughput=0)
            yield browser


def show(browser, file):
    """Open a page, and insist that it is all drawn, silently, within the window's width."""
    browser.get(file.resolve(strict=True).as_uri())
    complaints = []

    def settled(_):
        complaints.extend(entry["message"] for entry in browser.get_log("browser"))
        return complaints or browser.execute_script("return document.body.dataset.drawn")

    WebDriverWait(browser, 120, poll_frequency=0.1).until(settled)
    settled(browser)
    assert not complaints, complaints
    too_wide = """return [document.documentElement, ...document.querySelectorAll('.chart')]
        .filter(box => box.scrollWidth > box.clientWidth).map(box => box.parentNode.id)"""
    assert browser.execute_script(too_wide) == []


def sheets(browser):
    """Print the open page on US Letter, which is shorter than A4, and count the sheets."""
    options = {"paperWidth": 8.5, "paperHeight": 11}
    pdf = base64.b64decode(browser.execute_cdp_cmd("Page.printToPDF", options)["data"])
    return len(re.findall(rb"/Type\s*/Page\b", pdf))
