# A range with one more folder of Python packages: the harness's, or a service's.
ARG PARENT
FROM ${PARENT}
ARG FOLDER
COPY packages ${FOLDER}/lib/python3.13/site-packages
# Some packages ship files that are not meant to compile.
RUN python3 -m venv --without-pip ${FOLDER} && (python3 -m compileall -qq -j0 ${FOLDER} || true)
