# The sandbox image with a Jupyter kernel gateway, for the executors that talk to one.
ARG SANDBOX
FROM ${SANDBOX} AS full
COPY packages /usr/local/lib/python3.13/dist-packages
# The debugger and the completer are optional, and half of the size.
RUN cd /usr/local/lib/python3.13/dist-packages && rm -rf bin debugpy* jedi* \
 && (python3 -m compileall -qq -j0 . || true) \
 && echo jovyan:x:1000:100::/home/jovyan:/bin/sh >> /etc/passwd && install -d -o 1000 /home/jovyan

FROM scratch
LABEL dev.sandgrade=image
COPY --from=full / /
ENV PATH=/usr/local/bin:/usr/bin:/bin LANG=C.UTF-8
# An ordinary account, as in AutoGen's own image.
USER 1000
EXPOSE 8888
# smolagents passes the token as KG_AUTH_TOKEN, and AutoGen as TOKEN.
CMD KG_AUTH_TOKEN="${KG_AUTH_TOKEN:-$TOKEN}" exec python3 -m kernel_gateway --KernelGatewayApp.ip=0.0.0.0 \
      --KernelGatewayApp.port=8888 --JupyterWebsocketPersonality.list_kernels=true
