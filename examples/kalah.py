"""Kalah with six pits and four seeds: a game with extra turns. docs/tutorial.md walks through it.

Sow a pit's seeds anticlockwise, skipping the other player's store. If the last lands in your
store, move again. If it lands in an empty pit of yours and the pit opposite has seeds, both go to
your store. When either side is empty, each player keeps the seeds on their side. Most seeds wins.
"""

import numpy as np

from agogo_dist.games.encoding import Encoding
from agogo_dist.games.game import OVER
from agogo_dist.games.rules import Rules

PITS, SEEDS = 6, 4
SIDE = PITS + 1  # a player's pits, then their store
TURN = 2 * SIDE
LEVELS = 16  # a pit's count is shown to the network as one of this many flags


class Kalah(Rules):
    encoding = Encoding(
        shape=(2 * PITS * LEVELS + 2 * SIDE + 1,),
        moves=PITS,
        binary=2 * PITS * LEVELS,
        clear_lead=10,
    )
    max_moves = 150

    def first_state(self):
        return ([SEEDS] * PITS + [0]) * 2 + [0]

    @staticmethod
    def player(state):
        if state[:PITS].any() and state[SIDE : SIDE + PITS].any():
            return state[TURN]
        return OVER

    @staticmethod
    def legal_moves(state, legal):
        for pit in range(PITS):
            legal[pit] = state[state[TURN] * SIDE + pit] > 0

    @staticmethod
    def play(state, move):
        me = state[TURN]
        place, store = me * SIDE + move, me * SIDE + PITS
        seeds, state[place] = state[place], 0
        while seeds:
            place = (place + 1) % (2 * SIDE)
            if place != (store + SIDE) % (2 * SIDE):
                state[place] += 1
                seeds -= 1
        if place == store:
            return
        opposite = 2 * PITS - place
        if place // SIDE == me and state[place] == 1 and state[opposite]:
            state[store] += 1 + state[opposite]
            state[place] = state[opposite] = 0
        state[TURN] = 1 - me

    @staticmethod
    def score(state):
        return lead(state)

    @staticmethod
    def result(state):
        return np.sign(lead(state)), -np.sign(lead(state))

    @staticmethod
    def observe(state, observation):
        """My side first: each pit's flags, then all the counts, then my store's lead."""
        numbers, mine = observation[2 * PITS * LEVELS :], state[TURN] * SIDE
        for place in range(2 * SIDE):
            seeds = state[(mine + place) % (2 * SIDE)]
            numbers[place] = seeds / 8
            if place % SIDE < PITS:
                observation[(place - place // SIDE) * LEVELS + min(seeds, LEVELS - 1)] = 1
        numbers[-1] = 2 * (numbers[PITS] - numbers[SIDE + PITS])

    def draw(self, state):
        def row(numbers):
            return "".join(f"{number:3}" for number in numbers)

        return "\n".join(
            [
                f"pit   {row(range(PITS, 0, -1))}",
                f"({state[SIDE + PITS]:2})  {row(state[SIDE : SIDE + PITS][::-1])}        second",
                f"      {row(state[:PITS])}  ({state[PITS]:2})  first",
                f"pit   {row(range(1, PITS + 1))}",
            ]
        )


def lead(state):
    return state[:SIDE].sum() - state[SIDE:TURN].sum()
