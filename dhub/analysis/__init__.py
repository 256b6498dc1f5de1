"""Each analysis as a job: what it checks, which passes it runs, and what it keeps."""
