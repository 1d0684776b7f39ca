from ..core.test_crashes import crash_trials


def test_a1_a3_a_run_killed_at_200_points_loses_and_doubles_nothing(tmp_path):
    trials, kills, faults = crash_trials(tmp_path, "0:200:2", "1:200:2")
    assert (trials, faults) == (200, [])
    assert kills.keys() == {
        *("before append", "torn append", "after append", "before effect", "after effect"),
        *("request", "approver", "before discard", "resume"),
    }
