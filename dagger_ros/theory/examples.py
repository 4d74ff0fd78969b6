"""The bundled MDPs."""

import numpy as np

from dagger_ros.theory.mdp import MDP, require_probability

# Stay while safe, and climb back once fallen. It is optimal for every gamma and recovery.
LEDGE_EXPERT = (0, 1)
_MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))
_UP = 0


def ledge(gamma: float, recovery: float) -> MDP:
    """Return two states: safe, which is the start and has reward 1, and fallen.

    Action 0 stays. Action 1 falls when safe, and when fallen returns with probability `recovery`.
    """
    require_probability("recovery", recovery)
    transitions = np.array([[[1, 0], [0, 1]], [[0, 1], [recovery, 1 - recovery]]])
    return MDP(transitions, [1, 0], [1, 0], gamma)


def cliff_walk(gamma: float, recovery: float, *, rows: int = 3, columns: int = 6) -> MDP:
    """Return a grid, numbered row by row, whose actions are up, right, down and left.

    The bottom row is the start, a cliff, and an absorbing goal with a reward of 1 a step. Only
    the up action leaves the cliff, with probability `recovery`.
    """
    require_probability("recovery", recovery)
    state_count = rows * columns
    start, goal = state_count - columns, state_count - 1
    transitions = np.zeros((state_count, len(_MOVES), state_count))
    for state in range(state_count):
        for action, move in enumerate(_MOVES):
            row, column = np.clip(np.add(divmod(state, columns), move), 0, (rows - 1, columns - 1))
            if state <= start:
                move_probability = 1.0
            elif state != goal and action == _UP:
                move_probability = recovery
            else:
                move_probability = 0.0
            transitions[state, action, row * columns + column] += move_probability
            transitions[state, action, state] += 1 - move_probability
    return MDP(transitions, np.eye(state_count)[goal], np.eye(state_count)[start], gamma)
