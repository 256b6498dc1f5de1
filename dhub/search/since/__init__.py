"""Neighbour lists brought up to date from an earlier result's, computing only the pairs that can matter."""
