# One image for the command, the scheduler and the workers. From the repository's root:
#   docker build -f deploy/Dockerfile -t dhub .
FROM python:3.12-slim
COPY pyproject.toml README.md LICENSE /src/
COPY dhub /src/dhub
RUN pip install --no-cache-dir "/src[all]" && useradd --create-home --uid 1000 dhub
# Kernels compile for the CPU that runs them, so their cache is filled at run time, in this user's home.
USER 1000
WORKDIR /home/dhub
CMD ["dhub", "--help"]
