# Stands in for NVIDIA's tritonserver image, and has the traits of it that bear on ours.
# tests/support/containers.py lays out the files.
FROM scratch
ADD debian.tar /
COPY tritonserver /opt/tritonserver
COPY entrypoint.sh /opt/nvidia/nvidia_entrypoint.sh
# The certificates that this machine trusts, so that an install reaches the same package index.
COPY trusted.crt /opt/trusted.crt
ENV PATH=/opt/tritonserver/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin \
    LD_LIBRARY_PATH=/opt/tritonserver/lib \
    PYTHONPATH=/opt/tritonserver/backends/dali/wheel/dali: \
    PIP_CERT=/opt/trusted.crt \
    SSL_CERT_FILE=/opt/trusted.crt
WORKDIR /opt/tritonserver
ENTRYPOINT ["/opt/nvidia/nvidia_entrypoint.sh"]
