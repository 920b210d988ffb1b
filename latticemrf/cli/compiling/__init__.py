"""The ``compile`` command."""
