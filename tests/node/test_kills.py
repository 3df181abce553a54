from benchmarks import kills


def test_nothing_acknowledged_is_lost_or_judged_twice_across_random_kills(tmp_path):
    tally = kills.run(tmp_path, images=16, kills=8, seed=3)
    assert (len(tally.acknowledged), tally.lost, tally.with_two_results) == (16, set(), set())
    assert tally.outcomes == {"positive": 8, "negative": 4, "abstain": 4}
    assert len(tally.results) == 16 + 2 * 12
    assert len(tally.kills) == 3
    assert tally.stopped_cleanly


def test_the_benchmark_notices_a_positive_that_has_lost_its_picture_and_its_note():
    tally = kills.Tally(acknowledged={"raised": "positive", "plain": "negative"})
    tally.results.update({(study, "SR"): {"hash"} for study in tally.acknowledged})
    assert tally.lost == {("raised", "OT"), ("raised", "KO")}
