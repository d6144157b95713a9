"""Kernels from applications, one module each. Every module ends in an `APPLICATION`."""

from __future__ import annotations

import importlib

from benchmarks.application import Application

# The compiler was tuned on these.
TUNED = (
    "lattice_boltzmann",
    "particles_to_grid",
    "grid_to_particles",
    "ray_casting",
    "polar_decomposition",
    "fem_assembly",
    "cholesky",
    "fft",
    "edit_distance",
    "median_filter",
    "colour_conversion",
    "game_of_life",
    "stereo_matching",
    "crc32",
    "hash_join",
    "random_forest",
    "lennard_jones",
    "cloud_in_cell",
    "advection",
    "skinning",
)
# Written after the twenty, and since tuned on too.
LATE = (
    "binomial_tree",
    "hough_lines",
    "perlin_noise",
    "point_in_polygon",
    "inverse_dct",
    "kepler_orbits",
    "sha256",
    "cross_sections",
    "gradient_histograms",
    "staggered_fermions",
    "bilateral_filter",
    "volume_rendering",
    "acoustic_waves",
    "hodgkin_huxley",
    "ising_model",
    "occupancy_grid",
    "viterbi",
    "radar_backprojection",
    "shallow_water",
    "mri_gridding",
    "quantised_matvec",
    "kalman_filter",
    "jaccard_similarity",
    "lens_undistortion",
    "airfoil_fluxes",
    "rainflow_counting",
    "adpcm_decoding",
    "cahn_hilliard",
    "flame_temperature",
    "geomagnetic_field",
)
# Written last. Their first ratios, which docs/performance.md gives, are the best guide to a user's own code.
NEWEST = (
    "epidemic_ensemble",
    "dedispersion",
    "rating_gradients",
    "tissue_texture",
    "flocking",
    "gene_expression",
)
ALL = TUNED + LATE + NEWEST


def load(name: str) -> Application:
    return importlib.import_module(f"{__name__}.{name}").APPLICATION


def scattering() -> list[str]:
    return [name for name in ALL if load(name).prange]
