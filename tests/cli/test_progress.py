"""Long steps on a terminal and in a log."""

import io
import time

import pytest
from rich.console import Console

from perfeval.core import progress
from perfeval.core.progress import tracked, working
from perfeval.io import bars, console


@pytest.fixture
def screen(monkeypatch):
    def screen(*, is_terminal, shown_after_s):
        text = io.StringIO()
        shown_on = Console(file=text, force_terminal=is_terminal, _environ={"TERM": "xterm"})
        monkeypatch.setattr(console, "errors", shown_on)
        monkeypatch.setattr(progress, "_display", console.progress)
        monkeypatch.setattr(bars, "SHOWN_AFTER_S", shown_after_s)
        return text

    return screen


def test_nested_steps_share_a_terminal_and_give_its_cursor_back(screen):
    text, deadline_s = screen(is_terminal=True, shown_after_s=0), time.monotonic() + 60
    with working("scoring"):
        for number in tracked(range(2), "matching"):
            while not ("scoring" in text.getvalue() and f"{number}/2" in text.getvalue()):
                assert time.monotonic() < deadline_s
                time.sleep(0.01)
    hide, show = "\x1b[?25l", "\x1b[?25h"
    assert text.getvalue().count(hide) == text.getvalue().count(show) == 1


@pytest.mark.parametrize(("is_terminal", "shown_after_s"), [(False, 0), (True, 600)])
def test_a_log_and_a_short_step_get_nothing(screen, is_terminal, shown_after_s):
    text = screen(is_terminal=is_terminal, shown_after_s=shown_after_s)
    for _ in tracked(iter("ab"), "matching"):
        time.sleep(0.02)
    assert text.getvalue() == ""
