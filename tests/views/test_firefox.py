"""Playwright cannot drive Debian's Firefox, so the page takes the steps itself."""

import json
import shutil
import subprocess
import threading
from pathlib import Path

import pytest

from tests.commands import succeed
from tests.views.results import PLANE, write_result

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
PREFERENCES = {
    "browser.dom.window.dump.enabled": True,
    "browser.sessionhistory.max_total_viewers": 0,  # Back then loads the page again
    "privacy.window.name.update.enabled": False,
    # The page is a file, so the browser has no business on the network.
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
}


@pytest.mark.skipif(not FIREFOX, reason="firefox is not installed")
def test_hover_zoom_click_and_back(tmp_path):
    lit = [(0, band, {"x_m": -0.525, "y_m": 0.225}, 60) for band in (0, 1)]
    succeed("report", write_result(tmp_path / "r.h5", PLANE, lit, frequency_hz=[1, 2, 3]))
    steps = Path(__file__).with_name("firefox_steps.js").read_text()
    with (tmp_path / "r.html").open("a") as page:
        page.write(f"<script>{{{steps}}}</script>")
    (tmp_path / "back.html").write_text("<body onload='setTimeout(() => history.back())'>")
    (profile := tmp_path / "profile").mkdir()
    lines = (f'user_pref("{key}", {json.dumps(value)});' for key, value in PREFERENCES.items())
    (profile / "user.js").write_text("\n".join(lines))
    command = [FIREFOX, "--headless", "--offline", "--no-remote", "--profile", profile]
    command.append((tmp_path / "r.html").as_uri())
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as firefox:
        (give_up := threading.Timer(120, firefox.kill)).start()
        said = next((line[7:] for line in firefox.stdout if line.startswith("RESULT ")), "{}")
        give_up.cancel()
        firefox.terminate()
    seen = json.loads(said)
    assert seen.pop("hover", "").startswith("63.0 dB"), seen
    assert seen.pop("span") == pytest.approx([-0.84, 0], abs=0.05)
    assert seen == {"picture": "data:image/png", "slider": "3", "selector": 3}
