# The bundle is plain JavaScript, so one build serves every architecture.
FROM --platform=$BUILDPLATFORM docker.io/library/node:26-slim AS build
WORKDIR /source
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY scripts/build.js scripts/bundle.js scripts/
COPY src src
RUN npm run build

# To supply Helm yourself, pass --build-context helm-program=FOLDER, where FOLDER holds the program.
FROM --platform=$BUILDPLATFORM docker.io/library/node:26-slim AS helm-program
ARG TARGETARCH
ARG ARCHIVE=helm-v4.2.0-linux-$TARGETARCH.tar.gz
WORKDIR /download
ADD https://get.helm.sh/$ARCHIVE https://get.helm.sh/$ARCHIVE.sha256sum ./
RUN sha256sum --check $ARCHIVE.sha256sum && tar -xzf $ARCHIVE --strip-components=1 -C / linux-$TARGETARCH/helm

# Node and its libraries, with no shell and no package manager.
FROM gcr.io/distroless/nodejs26-debian13:nonroot AS plain
COPY --from=build /source/dist /app
# The base starts in its user's home, which a pod with another runAsUser may not enter.
WORKDIR /
USER 65532:65532
ENTRYPOINT ["/nodejs/bin/node", "/app/cli.js"]

# For the fleet controller, which renders charts. Build it with --target helm, and tag it VERSION-helm.
FROM plain AS helm
COPY --from=helm-program /helm /usr/bin/helm
CMD ["run"]

# The last stage is the default. Buildah cannot export one that has no instruction.
FROM plain
CMD ["run"]
