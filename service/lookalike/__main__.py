"""`python -m lookalike`, for when the command is not on the path."""

from lookalike.cli import main

main()
