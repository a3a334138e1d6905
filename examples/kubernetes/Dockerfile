# From the root of the repository:
#
#   docker build -f examples/kubernetes/Dockerfile -t berth .
FROM golang:1.26 AS build
WORKDIR /src
COPY . .
RUN make build

FROM scratch
COPY --from=build /src/bin/berth /berth
COPY --from=build /src/bin/plugins /plugins
USER 65532:65532
ENTRYPOINT ["/berth"]
