"""Markov random fields on image lattices, on CUDA, Numba and NumPy."""

from latticemrf.backends.selection import available_backends
from latticemrf.grid.belief_propagation.solver import max_product, sum_product
from latticemrf.grid.contrast import contrast_weights
from latticemrf.grid.gibbs.anneal import anneal
from latticemrf.grid.gibbs.icm import icm
from latticemrf.grid.gibbs.simulate import Simulation, simulate
from latticemrf.grid.gibbs.solver import gibbs, sample
from latticemrf.grid.graph_cut.incremental import IncrementalCut
from latticemrf.grid.graph_cut.solver import graph_cut
from latticemrf.grid.irregular.model import GraphMRF
from latticemrf.grid.marginals.solver import marginals
from latticemrf.grid.mean_field.solver import mean_field
from latticemrf.grid.minimize import minimize
from latticemrf.grid.model import GridMRF
from latticemrf.grid.pairwise import EdgeTables, Potts, Seam, TruncatedLinear, TruncatedQuadratic
from latticemrf.grid.results import Labeling, Marginals
from latticemrf.grid.tree_reweighted.solver import tree_reweighted
from latticemrf.imaging.binarizing.binarize import binarize
from latticemrf.imaging.classifying.classes import Classification, segment_classes
from latticemrf.imaging.denoising.denoise import denoise
from latticemrf.imaging.denoising.labels import denoise_labels
from latticemrf.imaging.matting.solver import matte
from latticemrf.imaging.montage.photomontage import Montage, photomontage
from latticemrf.imaging.refinement.solver import refine
from latticemrf.imaging.segmentation.classes import segment
from latticemrf.imaging.segmentation.cutout import Cutout
from latticemrf.imaging.segmentation.foreground import extract_foreground

__version__ = "0.1.0"

__all__ = [
    "Classification",
    "Cutout",
    "EdgeTables",
    "GraphMRF",
    "GridMRF",
    "IncrementalCut",
    "Labeling",
    "Marginals",
    "Montage",
    "Potts",
    "Seam",
    "Simulation",
    "TruncatedLinear",
    "TruncatedQuadratic",
    "anneal",
    "available_backends",
    "binarize",
    "contrast_weights",
    "denoise",
    "denoise_labels",
    "extract_foreground",
    "gibbs",
    "graph_cut",
    "icm",
    "marginals",
    "matte",
    "max_product",
    "mean_field",
    "minimize",
    "photomontage",
    "refine",
    "sample",
    "segment",
    "segment_classes",
    "simulate",
    "sum_product",
    "tree_reweighted",
]
