FROM python:3.12-slim

# PyPI's torch carries its own CUDA libraries, so one image serves CPU and GPU hosts.
RUN --mount=type=bind,target=/source pip install --no-cache-dir /source

RUN useradd --create-home --uid 1000 conceptloop \
    && install -d -o conceptloop -g conceptloop /storage /home/conceptloop/.cache
USER conceptloop
WORKDIR /home/conceptloop

EXPOSE 8000
ENTRYPOINT ["conceptloop"]
CMD ["serve", "--host", "0.0.0.0"]
