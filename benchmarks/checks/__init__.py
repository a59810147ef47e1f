"""Whether Brainyard survives faults and agrees with ML-Agents: checks too slow for the tests."""
