from paceline.players.transport.polling import BLOCK, BLOCKS, REST_ROUNDS, SPIN_SECONDS, Polling

CYCLE = BLOCK * BLOCKS


def share_polled(chooser, polling, asleep, clock):
    """The share of a cycle's rounds that poll, given a round's seconds when polling and when asleep."""
    polled = 0
    for _ in range(CYCLE):
        polled += (spins := chooser.seconds > 0)
        clock[0] += polling if spins else asleep
        chooser.record(1e-4, clock[0])
    return polled / CYCLE


def test_the_faster_way_is_chosen_and_the_other_is_retried():
    chooser, clock, trial = Polling(True), [0.0], 1 / BLOCKS
    phases = [(4e-4, 6e-4)] * 2 + [(8e-4, 5e-4)] * 2 + [(4.9e-4, 5e-4)] * 2 + [(4e-4, 6e-4)] * 2
    shares = [round(share_polled(chooser, *phase, clock) / trial) for phase in phases]
    assert shares == [23, 23, 23, 1, 1, 1, 1, 23]


def test_a_burst_of_updates_before_a_trial_does_not_decide_it():
    chooser, clock = Polling(True), 0.0
    for number in range(CYCLE):
        clock += (4e-4 if chooser.seconds else 6e-4) + 0.01 * (0 < CYCLE - BLOCK - number <= 12)
        chooser.record(1e-4, clock)
    assert chooser.seconds == SPIN_SECONDS


def test_a_long_wait_or_a_lack_of_cores_stops_polling():
    assert share_polled(Polling(False), 1e-4, 1e-3, [0.0]) == 0
    chooser, seen = Polling(True), []
    for waited in [SPIN_SECONDS] + [0] * REST_ROUNDS:
        chooser.record(waited, 0)
        seen.append(chooser.seconds)
    assert seen == [0] * REST_ROUNDS + [SPIN_SECONDS]


def test_polling_stops_only_while_another_thread_needs_the_core():
    chooser = Polling(True)
    chooser.core_needed = iter([True, False]).__next__
    assert [chooser.seconds, chooser.seconds] == [0, SPIN_SECONDS]
