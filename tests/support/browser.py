"""Opens a page in headless Chromium."""

import html
import json
import os
import re
import subprocess

from support.environment import require_tools

DISABLED = ("gpu", "quic", "background-networking", "component-update", "sync")
# The report allows no script of its own, so a page around it does the looking.
FRAME = """<iframe src="{page}" style="width: {width}px; height: 800px" onload="
const page = this.contentDocument, all = selector => [...page.querySelectorAll(selector)];
document.body.innerHTML = '<pre></pre>';
document.querySelector('pre').textContent = JSON.stringify(found)"></iframe>"""


def chromium(folder, *arguments):
    require_tools("chromium")
    command = [
        "chromium",
        "--headless",
        "--no-first-run",
        *(f"--disable-{x}" for x in DISABLED),
        "--host-resolver-rules=MAP * ~NOTFOUND",
    ]
    command += [f"--user-data-dir={folder / 'profile'}", "--allow-file-access-from-files"]
    command += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    return subprocess.run(
        [*command, *arguments], capture_output=True, text=True, check=True, timeout=120
    ).stdout


def look(page, width=1200, **expressions):
    """The value of each JavaScript expression, which may use `page` and `all(selector)`."""
    found = "{" + ", ".join(f"{name}: {text}" for name, text in expressions.items()) + "}"
    frame = FRAME.replace(
        "document.body.inner", f"const found = {html.escape(found)};\ndocument.body.inner"
    )
    (page.parent / "frame.html").write_text(
        frame.replace("{page}", page.name).replace("{width}", str(width))
    )
    dom = chromium(page.parent, "--dump-dom", (page.parent / "frame.html").as_uri())
    return json.loads(html.unescape(re.search("<pre>(.*)</pre>", dom, re.DOTALL)[1]))
