"""From a fitted model to the answers for blocks of rows, the same for Python and for the command."""
