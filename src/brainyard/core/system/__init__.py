"""What the operating system and the Python installation offer: files, cores, signals and timers."""
