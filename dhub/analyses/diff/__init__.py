"""Tell whether anything broke between two audits: missing rows, changed vectors, moved lists and new hubs.

`snapshot` reads one stored audit. `compute` joins two and keeps the changes of hubs that chance does not explain,
`rows` compares their vectors and lists, and `alarms` judges all of that.
"""
