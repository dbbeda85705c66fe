import difflib
import re

from hypothesis import given, settings
from hypothesis import strategies as st

from ptxlab._testing import line_diff

LINES = st.lists(st.sampled_from([f"{letter}\n" for letter in "aaabbcdefgh"]), max_size=40)


@settings(derandomize=True, max_examples=500, deadline=None)
@given(LINES, LINES)
def test_a_diff_turns_the_old_text_into_the_new(old, new):
    patched, at = [], 0
    for line in list(line_diff.unified(old, new, ("old", "new")))[2:]:
        if hunk := re.match(r"@@ -(\d+)(,0)?", line):
            start = int(hunk[1]) - (not hunk[2])
            patched, at = patched + old[at:start], start
            continue
        if line[0] != "+":
            assert old[at] == line[1:]
            at += 1
        patched += [line[1:]] * (line[0] != "-")
    assert patched + old[at:] == new


def test_plain_changes_read_as_they_do_in_difflib():
    old = [f"{number}\n" for number in range(60)]
    new = [*old[1:20], "changed\n", *old[21:40], "added\n", *old[40:]]
    assert [*line_diff.unified(old, new, ("a", "b"))] == [*difflib.unified_diff(old, new, "a", "b")]
