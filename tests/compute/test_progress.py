import pytest

from sweep.compute import progress


def test_small_work_is_announced_only_when_asked(capsys):
    progress.announce("small", points=5)
    progress.announce("large", points=10**9)
    with progress.always_announcing():
        progress.announce("asked", points=5)
    progress.announce("small again", points=5)
    assert capsys.readouterr() == ("", "large\nasked\n")


def test_a_file_name_stays_text(capsys):
    progress.announce("[bold]é\x1b[2J.nc")
    assert capsys.readouterr().err == "[bold]é\\x1b[2J.nc\n"


@pytest.mark.parametrize(("terminal", "shown"), [("1", "100%"), ("0", "Adding: 1 of 4 (25%)")])
def test_only_long_work_shows_progress(terminal, shown, capsys, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("TTY_COMPATIBLE", terminal)
    for name in ("SECONDS_BEFORE_A_BAR", "SECONDS_BETWEEN_LINES"):
        monkeypatch.setattr(progress, name, 3600)
    assert list(progress.progress("abcd", 4, "Adding")) == list("abcd")
    assert capsys.readouterr() == ("", "")

    for name in ("SECONDS_BEFORE_A_BAR", "SECONDS_BETWEEN_LINES"):
        monkeypatch.setattr(progress, name, -1)
    assert list(progress.progress("abcd", 4, "Adding")) == list("abcd")
    printed = capsys.readouterr()
    assert printed.out == ""
    assert shown in printed.err
