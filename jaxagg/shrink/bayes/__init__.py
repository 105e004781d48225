"""Empirical Bayes for estimates with unequal standard errors: y_i = mu_i + s_i z_i.

Every prior here gives each mu_i a mixture of normals, fitted without y_i. The code is one array
program, which runs in NumPy for eager calls and in JAX for tracers.
"""
