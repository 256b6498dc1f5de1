"""From one function that builds a job to everything that users call.

`analysis.analysis` decorates that function. Its signature gives the Python function, the command's flags and the call
that a result records. The annotations in `parameters` say what each argument is and how it is checked, and
`descriptions` has the help for those that several analyses share. `outputs` and `limits` are what a command does with a
result beside printing it. `cli` builds the commands from these declarations, and knows no analysis by name.
"""
