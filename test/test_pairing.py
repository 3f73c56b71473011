from hypothesis import given
from hypothesis import strategies as st

from surgical_perception.camera.pairing import MAX_WAITING, Pairing

MS = 10**6


def play(arrivals, pairing=None):
    """Arrivals are (eye, stamp in ms, frame). Returns the pairs, and how many frames were given up."""
    pairing = pairing or Pairing()
    results = [pairing.add(eye, round(ms * MS), 0, frame) for eye, ms, frame in arrivals]
    return [pair for pair, _ in results if pair], sum(count for _, count in results)


def delivered(left, right, lag):
    """Each eye's (stamp, frame) by its place in the stream; the right eye is `lag` places late."""
    places = [(i, 0, *x) for i, x in enumerate(left) if x] + [
        (i + lag, 1, *x) for i, x in enumerate(right) if x
    ]
    return [place[1:] for place in sorted(places)]


lags = st.integers(1 - MAX_WAITING, MAX_WAITING - 1)


@given(st.lists(st.floats(-12, 12), min_size=1, max_size=40), lags)
def test_a_dvrk_at_30_hz_loses_nothing(skews_ms, lag):
    left = [(33.3 * i + max(0, -skew), i) for i, skew in enumerate(skews_ms)]
    right = [(33.3 * i + max(0, skew), i) for i, skew in enumerate(skews_ms)]
    assert play(delivered(left, right, lag)) == ([(i, i) for i in range(len(left))], 0)


@given(
    st.sampled_from([8.3, 16.7, 40, 200]),
    st.floats(-0.4, 0.4),
    st.sets(st.integers(8, 38), max_size=5),
    st.sets(st.integers(8, 38), max_size=5),
    st.integers(-3, 3),
)
def test_a_lost_frame_never_pairs_its_neighbours(period_ms, skew, lost_left, lost_right, lag):
    left = [i not in lost_left and (period_ms * i, i) for i in range(40)]
    right = [i not in lost_right and (period_ms * (i + skew), i) for i in range(40)]
    pairs, _ = play(delivered(left, right, lag))
    assert all(a == b for a, b in pairs)
    assert {a for a, _ in pairs} >= set(range(2, 40)) - lost_left - lost_right


@given(lags)
def test_a_looping_bag_never_pairs_across_the_jump(lag):
    frames = [(40 * i, (loop, i)) for loop in range(3) for i in range(20)]
    pairs, given_up = play(delivered(frames, frames, lag))
    assert all(a == b for a, b in pairs)
    assert len(pairs) >= 60 - 2 * abs(lag) and 2 * len(pairs) + given_up == 120


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(-300, 300)), max_size=80))
def test_any_stamps_leave_each_frame_paired_once_counted_or_among_a_few_waiting(stamps):
    pairs, given_up = play([(eye, stamp, (eye, i)) for i, (eye, stamp) in enumerate(stamps)])
    assert all((left[0], right[0]) == (0, 1) for left, right in pairs)
    assert len({frame for pair in pairs for frame in pair}) == 2 * len(pairs)
    assert 0 <= len(stamps) - 2 * len(pairs) - given_up <= 2 * MAX_WAITING


def test_the_nearest_wins_and_the_skew_is_right_less_left():
    pairing = Pairing()
    assert play([(1, 0, "a"), (1, 40, "b"), (1, 80, "c"), (0, 51, "left")], pairing) == ([("left", "b")], 1)
    assert pairing.skew_ns == -11 * MS


@given(st.sampled_from([0, 5 * 10**9]), st.sets(st.integers(2, 18), max_size=4), st.floats(-5, 5))
def test_stamps_that_never_advance_are_paired_by_arrival(stamp_ns, lost_left, skew_ms):
    left = [(40 * i, 0, i) for i in range(20) if i not in lost_left]
    right = [(40 * i + skew_ms, 1, i) for i in range(20)]
    pairing = Pairing()
    pairs = [pairing.add(eye, stamp_ns, round(ms * MS), i)[0] for ms, eye, i in sorted(left + right)]
    assert list(filter(None, pairs)) == [(i, i) for _, _, i in left] and pairing.goes_by_arrival
