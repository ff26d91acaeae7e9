# The release's own binary and its licence, and nothing else. Nothing is compiled or run here.
#
#   scripts/release.sh x86_64-unknown-linux-musl
#   docker build --platform linux/amd64 --tag pi-setup-system .

# The folder of the context that holds the release's archives.
ARG ARCHIVES=dist
# Buildah needs this declared, and older versions of Docker empty it if it has no value.
ARG TARGETARCH=$TARGETARCH

FROM scratch AS archive-amd64
ARG ARCHIVES
ADD ${ARCHIVES}/pi-setup-system-x86_64-unknown-linux-musl.tar.gz /

FROM scratch AS archive-arm64
ARG ARCHIVES
ADD ${ARCHIVES}/pi-setup-system-aarch64-unknown-linux-musl.tar.gz /

# This names one of the two stages above, not an image.
# hadolint ignore=DL3006
FROM archive-${TARGETARCH} AS archive

FROM scratch
LABEL org.opencontainers.image.title="pi-setup-system" \
      org.opencontainers.image.licenses="AGPL-3.0-or-later"
COPY --from=archive /pi-setup-system-*/pi-setup-system /pi-setup-system-*/LICENSE /
USER 65532:65532
ENTRYPOINT ["/pi-setup-system"]
CMD ["--help"]
