"""Measure the hubness of finished lists, dhub's or another tool's.

`summary.describe` is what every analysis of lists calls. It counts through `tally`, and `by_group` does so group by
group. `foreign` and `affinities` check another tool's lists, `labels` turns labels into classes, and `causes`
explains an audit's hubs from `figures`. `measures` and `hubs` put all that into words.
"""
