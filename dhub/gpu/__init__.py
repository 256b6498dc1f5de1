"""The search's fold on an NVIDIA GPU. The GPU only shortlists pairs, and the CPU decides them, so lists stay exact.

The engine calls `backend`, which alone loads without PyTorch. It opens a `device` once that has passed its `check`.
`nearest` cuts two panels into parts, whose `rows` stay in a `cache` there. `sweep` screens them with Triton's
`kernels`, through `launch`. `top_k` keeps each row's threshold and candidates, and `host` enters those into the lists.
"""
