"""Tables, whatever their format: which columns are the matrix, and which are labels or ids.

`table` reads one. `kinds` tells what each column holds, `columns` chooses among them, and `suspects` questions a
feature that may be none. `blocks` and `values` turn batches into rows, `lists` into neighbour lists, and
 `side` gathers a column of labels or ids.
"""
