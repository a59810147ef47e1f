"""`mlagents-learn`'s options, and running them on the one trainer."""
