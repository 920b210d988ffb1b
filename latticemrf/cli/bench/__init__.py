"""The ``bench`` command: what it runs, how it times it, and how it reports."""
