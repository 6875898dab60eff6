from benchmarks.false_alarms import outcomes


def test_small_sound_runs_raise_no_alarm():
    found = outcomes(6)
    assert (found["verdict holds"], found["gate passed"]) == (6, 6)


def test_small_exact_runs_all_do():
    assert outcomes(2, exact=True) == {"verdict serious": 2, "gate exceeded": 2}
