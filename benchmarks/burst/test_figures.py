from benchmarks.burst import figures

DUE = 1000.0


def starts(*lateness):
    return [(DUE + late, number, f"key-{number}") for number, late in enumerate(lateness)]


def test_percentiles_are_arrivals_by_rank():
    played = figures.count(starts(*range(1, 201)), DUE, 200)
    assert (played.first, played.median, played.p99, played.last) == (1, 100, 198, 200)
    assert (played.curve[0], played.curve[-1]) == ((1, 1 / 200), (200, 1))
    assert played.faults == []


def test_a_second_start_is_a_repeat_even_under_a_new_key():
    played = figures.count([*starts(1, 2), (DUE + 9, 0, "another")], DUE, 2)
    assert (played.faults, played.last) == (["1 repeated"], 2)


def test_a_start_before_the_instant_is_early():
    assert figures.count(starts(-0.001, 0), DUE, 2).faults == ["1 early"]


def test_two_schedules_may_not_share_a_key():
    played = figures.count([(DUE, 0, "same"), (DUE, 1, "same")], DUE, 2)
    assert played.faults == ["1 under another schedule's key"]


def test_a_burst_with_a_miss_has_no_last_start_and_wins_nothing():
    played = figures.count(starts(1), DUE, 2)
    assert (played.faults, played.last) == (["1 missed"], None)
    assert figures.times_sooner(played, figures.count(starts(5, 6), DUE, 2)) is None


def test_a_burst_that_never_began_is_all_misses():
    played = figures.count([], DUE, 5)
    assert (played.faults, played.first, played.curve) == (["5 missed"], None, [])


def test_good_rounds_do_not_hide_the_faults_of_a_bad_one():
    rounds = [figures.count(one, DUE, 2) for one in (starts(1, 2), starts(1), starts(1, 3))]
    middle = figures.median_round(rounds)
    assert (middle.last, middle.faults) == (3, ["1 missed"])


def test_a_median_is_disturbed_once_half_of_its_rounds_are():
    quiet, busy = figures.count(starts(1), DUE, 1), figures.count(starts(9), DUE, 1)
    busy.disturbed = True
    assert figures.median_round([quiet, busy]).disturbed
    assert not figures.median_round([quiet, busy, quiet]).disturbed
