# The default target has the router and the OCR pipeline. `--target core` has the router alone.
# Any Debian or Ubuntu base will do that has Triton, with its Python backend, in /opt/tritonserver.
ARG BASE=nvcr.io/nvidia/tritonserver:26.07-py3

# Nothing here sets an ENTRYPOINT: NVIDIA's must run, for its CUDA to work with an older driver.
FROM ${BASE} AS common
RUN apt-get update \
 && apt-get install --yes --no-install-recommends python3-venv \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --create-home router
# Triton's Python backend takes its packages from the first python3 on PATH.
ENV PATH=/opt/router-bls/venv/bin:$PATH \
    ROUTER_BLS_TRITON=/opt/tritonserver \
    ROUTER_BLS_WEIGHTS=/opt/router-bls/weights
EXPOSE 8000 8001 8002
HEALTHCHECK --start-period=120s --timeout=30s CMD ["router-bls", "health"]


FROM common AS core
COPY . /usr/src/router-bls
RUN /usr/src/router-bls/scripts/install-image --core /opt/router-bls
# It would outrank our packages. install-image has put its folders after them.
ENV PYTHONPATH=
USER 10001
CMD ["router-bls", "serve", "--model-repository", "/models", "--host", "0.0.0.0"]


FROM common AS full
# PDFium draws nothing for Chinese or Japanese text whose font is not in the PDF, unless it has one.
# Tesseract's data reads Vietnamese, and any other script whose weights are not in the image.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends fonts-wqy-zenhei \
    tesseract-ocr-ara tesseract-ocr-ell tesseract-ocr-eng tesseract-ocr-kor tesseract-ocr-tha \
    tesseract-ocr-vie tesseract-ocr-script-cyrl tesseract-ocr-script-deva \
 && rm -rf /var/lib/apt/lists/*
# 0 leaves the weights out; then mount a folder of them at /opt/router-bls/weights.
ARG PULL_WEIGHTS=1
# 0 leaves out torch and its gigabytes of CUDA, for an image that reads on CPUs only.
ARG GPU=1
COPY . /usr/src/router-bls
RUN /usr/src/router-bls/scripts/install-image /opt/router-bls
ENV PYTHONPATH=
USER 10001
CMD ["router-bls", "serve", "--model-repository", "/opt/router-bls/models", "--host", "0.0.0.0"]
