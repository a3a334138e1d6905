# From the root of the repository:
#
#   docker build -f examples/kubernetes/Dockerfile -t berth .
FROM golang:1.26 AS build
WORKDIR /src
COPY . .
# make builds only the plugins. The binary is built small, as scripts/dist builds it.
RUN make --assume-old=bin/berth build
RUN CGO_ENABLED=0 go build -trimpath -tags minimal,disable_pgv -ldflags '-s -w -X main.version=devel' -o bin/berth ./cmd/berth

FROM scratch
# Berth needs these to trust a registry that it fetches plugins from.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/bin/berth /berth
COPY --from=build /src/bin/plugins /plugins
USER 65532:65532
ENTRYPOINT ["/berth"]
