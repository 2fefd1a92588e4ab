# The app of the end-to-end tests, with the previous release of the package in place of this one.
ARG BASE
FROM $BASE
USER root
COPY scheduledjobs-*.tgz released.tgz
RUN --mount=type=cache,target=/root/.npm npm install ./released.tgz --omit=dev --prefer-offline --no-audit --no-fund
USER 1000
