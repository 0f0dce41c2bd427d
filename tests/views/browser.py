"""Drive a report as a reader does."""

from contextlib import contextmanager

from tests.commands import succeed

DESKTOP = {"width": 1280, "height": 1500}


@contextmanager
def opened(tab, result, *options):
    """The page must raise no error and ask for nothing but itself."""
    succeed("report", result, *options)
    address, faults = result.with_suffix(".html").as_uri(), []
    listeners = {
        "pageerror": lambda error: faults.append(error),
        "console": lambda message: message.type == "error" and faults.append(message.text),
        "request": lambda request: (
            request.url.startswith((address, "data:", "blob:")) or faults.append(request.url)
        ),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    try:
        tab.goto(address)
        yield settled(tab)
    finally:
        for event, listener in listeners.items():
            tab.remove_listener(event, listener)
        assert not faults


def settled(page):
    page.wait_for_selector("body[aria-busy=false]", timeout=120_000)
    return page


def rows(page, table):
    return page.eval_on_selector_all(
        f"#{table} tbody tr",
        "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))",
    )


def point_at(page, chart, right, up):
    """Move the mouse to these shares of the way across the chart's frame."""
    frame = page.locator(f"{chart} .nsewdrag").first
    frame.scroll_into_view_if_needed()
    box = frame.bounding_box()
    spot = box["x"] + right * box["width"], box["y"] + (1 - up) * box["height"]
    page.mouse.move(*spot)
    return spot
