import pytest

from passlens.core.support.queue import Queue


def places(*tickets):
    return [ticket.place for ticket in tickets]


def test_those_beyond_the_room_wait_in_order():
    queue = Queue(2)
    tickets = [queue.join(owner) for owner in "abcd"]
    assert places(*tickets) == [0, 0, 1, 2]
    tickets[0].leave()
    tickets[0].leave()
    assert [ticket.admitted.is_set() for ticket in tickets[1:]] == [True, True, False]
    assert tickets[3].place == 1


def test_a_newcomer_goes_before_one_who_already_has_a_turn():
    queue = Queue(2)
    first, _, third = (queue.join("busy") for _ in range(3))
    newcomer = queue.join("new")
    assert places(newcomer, third) == [1, 2]
    first.leave()
    assert (newcomer.admitted.is_set(), third.place) == (True, 1)


def test_a_small_ticket_passes_one_that_does_not_fit():
    queue = Queue(10)
    holder, large, small = queue.join("a", 7), queue.join("b", 5), queue.join("c", 3)
    assert places(large, small) == [1, 0]
    holder.leave()
    assert large.admitted.is_set()


def test_one_who_stops_waiting_gives_up_the_place():
    queue = Queue(1)
    _, impatient, last = (queue.join(owner) for owner in "abc")

    def give_up(place):
        raise KeyboardInterrupt(place)

    with pytest.raises(KeyboardInterrupt, match="1"):
        impatient.wait(give_up)
    assert last.place == 1
