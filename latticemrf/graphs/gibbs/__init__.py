"""Block Gibbs sampling of a factor graph.

Tables that would trap a chain of single moves are found (`barriers`), and their variables form
blocks (`blocks`), each with an order of elimination (`elimination`). A sweep draws every block
exactly, given the rest (`chain`, `conditionals`). A lone variable is a block of one. Where a block
would be too large, two chains from opposite starts must agree (`mixing`).
"""
