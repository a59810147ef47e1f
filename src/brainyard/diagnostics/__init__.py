"""Why a run is not learning, and what is wrong with an environment."""
