# An image that holds only the scheduler, for a team whose jobs are all commands.
# Put the output of `npm pack` beside this file as scheduledjobs.tgz.
ARG BASE=node:22-slim
FROM $BASE
WORKDIR /app
COPY scheduledjobs.tgz ./
RUN --mount=type=cache,target=/root/.npm npm install ./scheduledjobs.tgz --omit=dev --prefer-offline --no-audit --no-fund
USER 1000
