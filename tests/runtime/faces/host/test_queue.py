import pytest
from hypothesis import given
from hypothesis import strategies as st

from moot.faces.host.queue import Lane, Queue, QueueFull, QueueLimits
from moot.requests.agent import AgentRequest
from moot.requests.arena import ArenaRequest
from moot.requests.council import CouncilRequest


def test_clients_take_turns_however_much_one_has_sent():
    lane = Lane("advice", slots=1, max_waiting=99)
    places = [lane.join(client) for client in "aaaaabbc"]
    order = ""
    while places:
        (current,) = [slot for slot in places if slot.turn.is_set()]
        order += current.client
        places.remove(current)
        lane.leave(current)
    assert order == "aabcabaa"


def test_a_flood_shuts_out_only_its_sender_until_the_hard_limit():
    lane = Lane("advice", slots=1, max_waiting=2)
    for client in ["flood", "flood", "flood"]:
        lane.require_capacity(client)
        lane.join(client)
    with pytest.raises(QueueFull):
        lane.require_capacity("flood")
    for client in ["b", "c"]:
        lane.require_capacity(client)
        lane.join(client)
    with pytest.raises(QueueFull, match="4 are waiting"):
        lane.require_capacity("d")


def test_arenas_and_agents_take_no_turn_from_councils():
    queue = Queue(QueueLimits(running=1, arenas=1, queued=0))
    slow = [ArenaRequest(task="t", mode="implement"), AgentRequest(text="t")]
    for request in [*slow, CouncilRequest(question="q")]:
        lane = queue.lane_for(request)
        lane.require_capacity("")
        assert lane.join("").turn.is_set()
        with pytest.raises(QueueFull):
            lane.require_capacity("")


@given(st.lists(st.sampled_from("abc") | st.integers(0, 9), max_size=40))
def test_no_slot_is_idle_or_lost_whoever_leaves(moves):
    lane, places = Lane("advice", slots=2, max_waiting=99), []
    for move in moves:
        if isinstance(move, str):
            places.append(lane.join(move))
        elif places:
            lane.leave(places.pop(move % len(places)))
        assert lane.running == sum(slot.turn.is_set() for slot in places) == min(2, len(places))
        assert lane.waiting == len(places) - lane.running
