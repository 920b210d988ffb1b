"""Gibbs sweeps of the uniform Ising model, with one bit for each spin.

With one field, one weight and no diagonals, a spin's chance p of being +1 depends only on the total
of its neighbours. To draw it, toss a coin until it shows 1, which takes k tosses with probability
2^-k, and take the k-th binary digit of p (Knuth and Yao 1976). That gives 1 with probability p.

A random word tosses for 32 sites at once, and makes one bit plane. Most sites are decided by the
first few planes, and the rest are never generated: 256 sites need about 10. The 32nd toss always
shows 1, so p is a multiple of 2^-31, and can be exactly 0 or 1.
"""
