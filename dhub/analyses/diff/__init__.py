"""Tell which hubs are new, gone or rising between two audits.

`snapshot` reads one stored audit, and `compute` joins two and keeps the changes that chance does not explain.
"""
