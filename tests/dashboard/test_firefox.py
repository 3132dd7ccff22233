"""The main tasks in Firefox. Playwright drives only a build of its own, so this uses Selenium."""

import pytest
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver import ActionChains, Firefox, FirefoxOptions, FirefoxService, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from tests.support import programs
from tests.support.servers import eventually

pytestmark = pytest.mark.slow

_NOTE_ERRORS = """
window.errors = [];
for (const kind of ["error", "unhandledrejection"])
  addEventListener(kind, (event) => window.errors.push(String(event.error ?? event.reason)));
"""


class Window:
    def __init__(self, driver):
        self.driver = driver

    def until(self, condition, what):
        stale = [StaleElementReferenceException]
        return WebDriverWait(self.driver, 30, 0.05, stale).until(lambda _: condition(), what)

    def find(self, selector, text=""):
        """Waits for a visible element that has this text in it."""

        def first():
            found = self.driver.find_elements(By.CSS_SELECTOR, selector)
            return next((each for each in found if each.is_displayed() and text in each.text), None)

        return self.until(first, f"no {selector} with {text!r}")

    def click(self, selector, text="", times=1):
        control = self.find(selector, text)
        self.driver.execute_script("arguments[0].scrollIntoView({block: 'center'})", control)
        mouse = ActionChains(self.driver, duration=0).move_to_element(control)
        for _ in range(times):
            mouse.pause(0.08).click_and_hold().pause(0.1).release()
        mouse.perform()

    def confirm(self, text, times=1):
        self.click("dialog[open] footer button", text, times)
        self.until(lambda: not self.driver.find_elements(By.CSS_SELECTOR, "dialog[open]"), "open")


@pytest.fixture
def window(site, tmp_path):
    """It shows the site. The test fails if a script in the page throws."""
    options = FirefoxOptions()
    options.binary_location = programs.find("firefox") or programs.require("firefox-esr")
    options.add_argument("-headless")
    preferences = {
        # No page, and none of Firefox's own services, can reach beyond this machine.
        "network.dns.disabled": True,
        "network.proxy.type": 0,
        "browser.download.folderList": 2,
        "browser.download.dir": str(tmp_path),
    }
    for name, value in preferences.items():
        options.set_preference(name, value)
    with Firefox(options, FirefoxService(programs.require("geckodriver"))) as driver:
        driver.set_window_size(1280, 1000)
        driver.get(site.url)
        driver.execute_script(_NOTE_ERRORS)
        yield Window(driver)
        assert driver.execute_script("return window.errors") == []


def test_the_main_tasks(window, site, rw, workspace, tmp_path):
    for number in range(3):
        job = rw.create_job("train", id=f"t{number}", group="sweep", input={"lr": number + 1})
        with rw.claim(ids=job.id) as trial:
            for step in range(3):
                trial.metrics(loss=(3 - number) / (step + 1))
            trial.spend("1.25")
    for number in range(4):
        rw.create_run("crawl", id=f"c{number}")
    rw.reporter(rw.create_run("pay", id="pay").id).request_approval("wire", "Wire it?")

    window.find("[name=token]").send_keys(site.issue(workspace), Keys.ENTER)
    window.click("main button", "Approve")
    window.confirm("Approve")
    assert rw.get("pay").state == "running"

    window.driver.get(f"{site.url}/#/operations?name=crawl")
    window.find("tbody tr", "c0")
    window.click("thead input[type=checkbox]")
    window.click(".table-bar button", "Cancel 4")
    window.confirm("Cancel 4", times=2)
    assert [run.state for run in rw.list(names="crawl")] == ["cancelled"] * 4

    with rw.track("build", id="build") as build:
        window.driver.get(f"{site.url}/#/operations/build")
        window.find("main", "Running")
        build.write("10%\r100% done\n")
        window.find(".log", "100% done")
    window.find("main", "Succeeded")

    window.driver.get(f"{site.url}/#/groups/sweep?by=min:loss")
    window.find("tbody tr:first-child", "t2")
    window.find("main canvas")

    window.click("header a", "Cost")
    window.find(".stat", "$3.75")
    window.click("main button", "Download CSV")
    eventually(lambda: any("3.75" in file.read_text() for file in tmp_path.glob("*.csv")))

    window.click("header [aria-label^='Sign out']")
    window.find("[name=token]")
