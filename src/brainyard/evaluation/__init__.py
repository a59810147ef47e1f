"""Which model of a run is the best.

Two models are compared only by what each did itself, in the same game, played as it will ship.
`selector.py` has the rules, and `scheduler.py` says when and where they are applied.
"""
