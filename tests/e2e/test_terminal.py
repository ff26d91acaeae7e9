"""What a person at a terminal sees, and a pipe does not."""

import os
import pty
import signal
import subprocess
import termios
from contextlib import suppress

from rig.trees import snapshot, write_tree

RED, GREEN, ERASE_LINE = "\x1b[31m", "\x1b[32m", "\x1b[2K"


def on_terminal(cli, *args, interrupt_at=None):
    """The exit status, and all that was written. `interrupt_at` is text that prompts a Ctrl-C."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    env, shown = {"TERM": "xterm", **cli.env}, b""
    with subprocess.Popen(cli.argv(*args), env=env, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        # Linux reports the other side's closing as an error.
        with suppress(OSError):
            while piece := os.read(ours, 4096):
                shown += piece
                if interrupt_at and interrupt_at.encode() in shown:
                    process.send_signal(signal.SIGINT)
    os.close(ours)
    return process.returncode, shown.decode()


def test_colour_is_for_terminals_that_want_it(cli, target):
    cli("install", "baseline", "--target", target)
    write_tree(target, {"AGENTS.md": "mine\n"})
    diff = ["diff", "--target", target]

    _, shown = on_terminal(cli, *diff)

    assert f"{RED}-# Working agreements" in shown
    assert f"{GREEN}+mine" in shown
    for plain in (
        cli(*diff).stdout,
        on_terminal(cli.with_env(NO_COLOR="1"), *diff)[1],
        on_terminal(cli, *diff, "--json")[1],
    ):
        assert "+mine" in plain
        assert "\x1b" not in plain


def test_long_work_shows_progress_and_ctrl_c_leaves_no_trace(cli, target):
    write_tree(target, {"skills/large.bin": b""})
    # It is sparse. Each pass over it outlasts the 200 ms for which nothing is drawn.
    os.truncate(target / "skills/large.bin", 1 << 30)

    status, shown = on_terminal(cli, "backup", "--target", target, interrupt_at="Backing up [")

    assert "/1.00 GiB" in shown
    assert "interrupted by a signal" in shown.rsplit(ERASE_LINE, 1)[1]
    assert status == 3
    assert snapshot(target, ignoring=["skills"]) == {}
