from benchmarks import kills


def test_nothing_acknowledged_is_lost_or_judged_twice_across_random_kills(tmp_path):
    tally = kills.run(tmp_path, images=36, kills=6, seed=3)
    assert (len(tally.acknowledged), tally.lost, tally.with_two_results) == (36, set(), set())
    assert tally.outcomes == {"negative": 27, "abstain": 9}
    assert len(tally.kills) == 3
    assert tally.stopped_cleanly
