"""Exact, out-of-core hubness and distortion audits."""
