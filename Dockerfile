# The image that "make image" builds without Docker, but for the labels that name
# a version. For both architectures:
#
#   docker buildx build --platform linux/amd64,linux/arm64 -t registry.example/winddown:1 --push .

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -ldflags='-s -w' -o /image/usr/local/bin/winddown ./cmd/winddown \
    && mkdir -m 1777 /image/tmp

FROM scratch
LABEL org.opencontainers.image.title="winddown" \
      org.opencontainers.image.description="Predict how pods and nodes stop, and stop them in order" \
      org.opencontainers.image.source="https://github.com/winddown-dev/winddown" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /image/ /
USER 65532:65532
ENV PATH=/usr/local/bin
ENTRYPOINT ["/usr/local/bin/winddown"]
