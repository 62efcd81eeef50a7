import csv
import io

import pytest

from controlplane.spreadsheets import csv_text


def read_back(text):
    ((cell,),) = csv.reader(io.StringIO(csv_text([[text]]), newline=""))
    return cell


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "  =1", "\tx", "\rx", "\uff1d1"])
def test_what_a_spreadsheet_would_run_is_marked_as_text(text):
    assert read_back(text) == f"'{text}"


@pytest.mark.parametrize("dropped", ["\0", " \0 ", '" ', "\ufeff"])
def test_also_after_what_a_spreadsheet_drops(dropped):
    assert read_back(f"{dropped}=1;{dropped}@a") == f"'{dropped}=1;'{dropped}@a"


@pytest.mark.parametrize("end", [";", "\n", "\r\n"])
def test_so_is_what_follows_a_semicolon_or_a_line_break(end):
    assert read_back(f"shop{end}=1+1;b") == f"shop{end}'=1+1;b"


@pytest.mark.parametrize("text", ["shop", 'a "b", c', "a\nb", "a-b=c; d", "Zoë", ""])
def test_other_text_is_kept(text):
    assert read_back(text) == text
