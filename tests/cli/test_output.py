import csv
import json
import sys

import pytest

from webhook.cli.output import Styled, print_csv, print_json, print_line, print_table, styled_verdict

ACTIVE = "\x1b[2J\x9b\x7f\u202e\n[red]x[/red]"
INERT = r"\x1b[2J\x9b\x7f\u202e\n[red]x[/red]"


def test_columns_line_up_by_their_width_on_screen(capsys):
    print_table(["name", "n", "why"], [["日本", 0, None], ["a", 12345, styled_verdict("hold")]], indent=1)
    assert capsys.readouterr().out == " NAME   N       WHY\n 日本   0       -\n a      12345   hold\n"


def test_foreign_text_stays_text(capsys):
    print_line(ACTIVE, Styled(ACTIVE, "red"))
    print_table([], [[ACTIVE]])
    print_csv(["a"], [[ACTIVE]])
    assert capsys.readouterr().out.splitlines() == [INERT * 2, INERT, "a", INERT]
    print_json(ACTIVE)
    written = capsys.readouterr().out.strip()
    assert written.isprintable()
    assert json.loads(written) == ACTIVE


@pytest.mark.parametrize(
    ("terminal", "no_color", "term", "expected"),
    [
        (True, "", "xterm", "\x1b[31mreject\x1b[0m\n"),
        (True, "1", "xterm", "reject\n"),
        (True, "", "dumb", "reject\n"),
        (False, "", "xterm", "reject\n"),
    ],
)
def test_colour_only_on_a_terminal_that_wants_it(capsys, monkeypatch, terminal, no_color, term, expected):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: terminal)
    monkeypatch.setenv("NO_COLOR", no_color)
    monkeypatch.setenv("TERM", term)
    print_line(styled_verdict("reject"))
    assert capsys.readouterr().out == expected


def test_csv_holds_no_formula(capsys):
    print_csv(["a"], [["=1+1", " +1", "-1", "@SUM(A1)", "\t=1", "a=b,c", -1, None]])
    rows = list(csv.reader(capsys.readouterr().out.splitlines()))
    assert rows[1] == ["'=1+1", "' +1", "'-1", "'@SUM(A1)", r"\t=1", "a=b,c", "-1", ""]
