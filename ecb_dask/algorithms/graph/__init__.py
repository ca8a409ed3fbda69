"""The pool of rows, and the graph of their neighbours."""
