# The default image can ingest, build and serve. `--target serve` gives a smaller one that only serves.
FROM python:3.12-slim AS serve-dependencies
# A new named volume takes its owner from the directory that it covers.
RUN useradd --uid 10001 --create-home subatlas && install --directory --owner subatlas /data
ENV PATH=/opt/subatlas/bin:$PATH PIP_NO_CACHE_DIR=1 SUBATLAS_DATA=/data SUBATLAS_KERNEL_DIRECTORY=/opt/kernels
RUN python -m venv /opt/subatlas && /opt/subatlas/bin/pip install "pip>=25.1"
# Dependencies are installed before the source is copied, so a source change reuses these layers.
COPY pyproject.toml constraints.txt /source/
RUN pip install --constraint /source/constraints.txt --group /source/pyproject.toml:serve
WORKDIR /data
EXPOSE 8000
CMD ["subatlas", "--help"]

FROM serve-dependencies AS all-dependencies
RUN python -c "import sys, tomllib; print(*tomllib.load(sys.stdin.buffer)['project']['dependencies'], sep='\n')" \
        < /source/pyproject.toml > /source/requirements.txt \
    && pip install --constraint /source/constraints.txt --requirement /source/requirements.txt

FROM serve-dependencies AS wheel
COPY . /source
RUN pip wheel --no-deps --wheel-dir /source/wheel /source

FROM all-dependencies AS serve-and-build
COPY --from=wheel /source/wheel /source/wheel
RUN pip install --no-deps /source/wheel/*.whl
# Compiling the kernels needs a build, and so every dependency.
RUN python -m subatlas.operations.precompile /opt/kernels
USER 10001

FROM serve-dependencies AS serve
COPY --from=wheel /source/wheel /source/wheel
RUN pip install --no-deps /source/wheel/*.whl
COPY --from=serve-and-build /opt/kernels /opt/kernels
USER 10001

FROM serve-and-build
