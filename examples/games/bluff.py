"""A small card game with secrets. Train it with `brainyard train bluff.py:Bluff`."""

CARDS = 5
PASS, BET = 0, 1


class Bluff:
    """Each player stakes a chip, gets one of five cards, and may bet a second chip. The higher card wins."""

    n_players, n_actions = 2, 2
    hidden_information = True
    outcomes_are_points = True

    def start(self):
        return (), ()  # the cards dealt, and the moves made

    def chance_outcomes(self, state):
        cards, _ = state
        if len(cards) == 2:
            return None
        return {card: 1 / (CARDS - len(cards)) for card in range(CARDS) if card not in cards}

    def to_play(self, state):
        return len(state[1]) % 2

    def legal(self, state):
        return [True, True]

    def play(self, state, action):
        cards, moves = state
        return (cards, (*moves, action)) if len(cards) == 2 else ((*cards, action), moves)

    def outcome(self, state):
        cards, moves = state
        if moves[-2:] == (BET, PASS):  # the one who passed gives up
            return (-1, 1) if len(moves) % 2 else (1, -1)
        if moves[-2:] in ((PASS, PASS), (BET, BET)):
            stake = 1 + moves[-1]
            return (stake, -stake) if cards[0] > cards[1] else (-stake, stake)
        return None

    def features(self, state, player):
        cards, moves = state
        own = [card == cards[player] for card in range(CARDS)]
        return own + [moves[turn : turn + 1] == (move,) for turn in range(2) for move in (PASS, BET)]

    def picture_for(self, state, player):
        cards, moves = state
        names = ", ".join(self.action_name(state, move) for move in moves) or "none"
        return f"You have the {cards[player] + 1} of {CARDS}. Moves: {names}."

    def action_name(self, state, action):
        return ("pass", "bet")[action]
