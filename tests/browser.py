"""Opens a page in headless Chromium, to test what a reader's browser makes of it."""

import os
import shutil
import subprocess
import tempfile
from html.parser import HTMLParser
from pathlib import Path

import pytest

# Text that breaks out of an element, an attribute or an SVG unless it is escaped.
MARKUP = "\"'></svg></title><script>alert(1)</script><img src=x onerror=alert(2)>{{7*7}}"

_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--hide-scrollbars",
    "--enable-logging=stderr",
]


class Page(HTMLParser):
    """A page's visible text, tag names and attribute names, and the browser's complaints."""

    def __init__(self, html, console=()):
        super().__init__()
        self.text, self.tags, self.attributes, self.console = "", [], set(), list(console)
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        if self.tags[-1:] != ["style"]:
            self.text += data

    def assert_inert(self):
        """Nothing runs, nothing is fetched, and nothing breaks the page's own policy."""
        assert not {"script", "img", "iframe", "link", "object", "form"} & set(self.tags)
        assert not [name for name in self.attributes if name.startswith("on") or name == "src"]
        assert self.console == []


def open_page(path, *, screenshot=None, size=(1100, 2400)):
    """Return the `Page` that Chromium builds from a file. Skips the test without Chromium."""
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser is None:
        pytest.skip("Chromium is not on PATH")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        words = [browser, *_FLAGS, f"--user-data-dir={profile}", "--dump-dom"]
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            words.append("--no-sandbox")  # Chromium will not start as root without it
        if screenshot:
            words += [f"--screenshot={screenshot}", f"--window-size={size[0]},{size[1]}"]
        words.append(Path(path).resolve().as_uri())
        done = subprocess.run(words, capture_output=True, encoding="utf-8", timeout=120, check=True)
    return Page(done.stdout, [line for line in done.stderr.splitlines() if ":CONSOLE" in line])
