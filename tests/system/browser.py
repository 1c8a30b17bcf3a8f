"""Opens perfguard's pages in a real Chromium, as files."""

import contextlib
import os
import shutil

from harness import SCRATCH
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
         "--disable-component-update", "--disable-sync", "--disable-dev-shm-usage"]


class Browser:
    def __init__(self, driver):
        self.driver = driver

    def open(self, url, width=1200, height=900, theme="light"):
        self.driver.get("about:blank")
        self.complaints()
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        media = {"features": [{"name": "prefers-color-scheme", "value": theme}]}
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", media)
        self.driver.get(url)
        self.settle()

    def settle(self):
        """Waits until what is due has been painted."""
        self.driver.execute_async_script(
            "requestAnimationFrame(() => requestAnimationFrame(() => setTimeout(arguments[0])))")

    def complaints(self):
        """The errors on the console since the last call, among them breaches of the page's policy."""
        return [entry["message"] for entry in self.driver.get_log("browser") if entry["level"] == "SEVERE"]

    def all(self, selector):
        return self.driver.find_elements(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(element => element.innerText)"
        return [text.replace("\xa0", " ") for text in self.driver.execute_script(script, selector)]

    def text(self, selector):
        return self.texts(selector)[0]

    def click(self, selector, text=""):
        element = next(element for element, own in zip(self.all(selector), self.texts(selector)) if text in own)
        self.driver.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
        element.click()
        self.settle()

    def press(self, *keys):
        """Returns what then has the focus."""
        webdriver.ActionChains(self.driver).send_keys(*keys).perform()
        self.settle()
        return self.driver.switch_to.active_element


@contextlib.contextmanager
def chromium():
    browser, driver_path = shutil.which("chromium"), shutil.which("chromedriver")
    assert browser and driver_path, "install Debian's chromium and chromium-driver"
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    for flag in FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    # Chromium leaves a folder behind, and needs a home that it may write.
    service = Service(driver_path, env=os.environ | {"TMPDIR": str(SCRATCH), "HOME": str(SCRATCH)})
    with webdriver.Chrome(service=service, options=options) as driver:
        yield Browser(driver)
