"""The commands. Each module NAME has a `NAME_command`, whose signature and docstring give its flags."""
