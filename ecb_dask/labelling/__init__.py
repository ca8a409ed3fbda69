"""The page of `ecb label`. It puts a browser in front of suggestions, fits and audits.

`page.py` opens a `Project` (the run), a `Session` (what all tabs share) and the server. Each browser tab has
a `Tab`, which holds its state and actions, and a `View`, which draws it from `parts.html`.
"""
