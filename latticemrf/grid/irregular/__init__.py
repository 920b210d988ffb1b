"""The model of a grid on any other graph, such as superpixels or a mesh.

Its moves are those of `graph_cut`, on the same maximum flow. Label costs add a node for each label,
which no grid has room for, so a grid that has them is solved here too. Everything runs on the host.
"""
