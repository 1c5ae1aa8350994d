import pytest

from hushgate.advice.routine import is_success, pattern_of
from protocols.matchers import Matcher


@pytest.mark.parametrize(
    ("success", "another", "failure"),
    [
        ("Job done, exit 0", "Job done, exit 0", "Job done, exit 1"),
        ("12/12 tests passed in 4s", "12/12 tests passed in 71s", "11/12 tests passed in 4s"),
        ("40 of 40 files done", "40 of 40 files done", "40 of 41 files done"),
        ("Dump OK: 812 MB", "Dump OK: 1,020.5 MB", "Dump OK: 0 MB"),
        ("Build #41 finished: failed=0", "Build #900 finished: failed=0", "Build #42 finished: failed=2"),
        ("Snapshot 3fa9c01b done at 03:00", "Snapshot 77e0d1aa done at 3:12", "Snapshot none done at 03:00"),
        ("2030-01-02 sync completed, 100%", "2030-11-20 sync completed, 100%", "2030-01-02 sync completed, 62%"),
    ],
)
def test_a_pattern_takes_the_next_success_and_no_failure(success, another, failure):
    matcher = Matcher("text", "=~", pattern_of(success))
    assert is_success([success]) and pattern_of(another) == matcher.value
    assert matcher.matches(success) and matcher.matches(another) and not matcher.matches(failure)


@pytest.mark.parametrize(
    "said",
    [
        "Backup finished with 3 errors",
        "Backup finished with 10 errors",
        "Backup not completed",
        "Backup didn't succeed, done",
        "Finished: exit code 2",
        "Health check done: status 503",
        "Import done, 4 rows skipped",
        "Successful login from a new address",
        "The disk is full",
    ],
)
def test_trouble_is_no_success(said):
    assert not is_success([said])
