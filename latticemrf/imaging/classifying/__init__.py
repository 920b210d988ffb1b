"""Split an image or a volume into classes with no seeds, by a hidden Markov random field."""
