"""A quick, seeded part of benchmarks/audit.py."""

from support.audit import audit, false_alarms, missed


def test_no_ruined_build_is_good_and_sound_ones_are_not_degraded():
    problems = ("hard classes", "three numbers", "autoencoder", "embedder")
    outcomes = [outcome for name in problems for outcome in audit(name, 8, many=1000)]
    sound = [outcome for outcome in outcomes if outcome.loss <= 1]
    assert len(sound) >= 8 and sum(outcome.loss > 3 for outcome in outcomes) >= 8
    assert not missed(outcomes)
    assert len(false_alarms(outcomes)) <= 1
    assert sum(outcome.verdict == "good" for outcome in sound) > len(sound) / 2
