"""What a pass keeps of its pairs. A fold sees two loaded panels at a time, and knows neither Dask nor storage.

`base` says what a fold is, and `panel` what it sees. `search` keeps neighbour `lists`: `nearest` picks the screen for
two panels, helped by `guess` and `clusters`, and `sweep` runs the kernel. `ranks` and `balls` serve mutual proximity,
`ratios` distortion, and `softmax`, `moments`, `centre` and `listed` the statistics of rows. `slices` cuts long kernel
calls, so that a job can stop.
"""
