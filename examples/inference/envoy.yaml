# Envoy on port 10000, asking Berth where each request goes.
#
# It needs Envoy 1.34 or later, for the body mode FULL_DUPLEX_STREAMED. It is checked
# against Envoy's API, and has not been run in a live Envoy.
#
# Envoy takes one address from Berth, so leave ext_proc_fallbacks off in [gateway].
static_resources:
  listeners:
    - name: inference
      address: {socket_address: {address: 127.0.0.1, port_value: 10000}}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: inference
                # A request may wait a minute in Berth, and then ten for an answer that is not
                # streamed. No bytes move in that time, and Envoy's default is five minutes.
                stream_idle_timeout: 720s
                # Without these, a path such as /v1/../slots would match the first route.
                normalize_path: true
                path_with_escaped_slashes_action: UNESCAPE_AND_REDIRECT
                # Envoy connects to any address in this header, so a client's own is removed.
                early_header_mutation_extensions:
                  - name: envoy.http.early_header_mutation.header_mutation
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.http.early_header_mutation.header_mutation.v3.HeaderMutation
                      mutations: [{remove: x-gateway-destination-endpoint}]
                route_config:
                  virtual_hosts:
                    - name: all
                      domains: ["*"]
                      # Berth refuses the common routes that administer a server, but cannot know
                      # them all. So only these are let through. A timeout of 0s lets an answer
                      # take longer than Envoy's default of 15 seconds.
                      routes:
                        - match: {prefix: /v1/}
                          route: {cluster: picked, timeout: 0s}
                        - match: {safe_regex: {regex: "/(tokenize|detokenize|score|rerank|v2/rerank|pooling|classify)"}}
                          route: {cluster: picked, timeout: 0s}
                http_filters:
                  - name: envoy.filters.http.ext_proc
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ext_proc.v3.ExternalProcessor
                      grpc_service: {envoy_grpc: {cluster_name: berth}}
                      # Keep this off. If Berth cannot be asked, no request may pass unchecked.
                      failure_mode_allow: false
                      # Berth answers once it has a server for the request. Keep this above the
                      # sum of read_timeout and wait in [gateway]. Envoy's default is 200 ms.
                      message_timeout: 120s
                      processing_mode:
                        request_header_mode: SEND
                        response_header_mode: SEND
                        request_body_mode: FULL_DUPLEX_STREAMED
                        response_body_mode: FULL_DUPLEX_STREAMED
                        request_trailer_mode: SEND
                        response_trailer_mode: SEND
                      metadata_options:
                        forwarding_namespaces: {untyped: [envoy.lb.subset_hint]}
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
  clusters:
    # This cluster lists no servers. It connects to the IP address and port that Berth puts in the header.
    - name: picked
      type: ORIGINAL_DST
      lb_policy: CLUSTER_PROVIDED
      original_dst_lb_config: {use_http_header: true, http_header_name: x-gateway-destination-endpoint}
      connect_timeout: 2s
      # Each limit is 1,024 by default. These are above Berth's max_concurrent, so that Berth refuses first.
      circuit_breakers:
        thresholds: [{max_connections: 20000, max_pending_requests: 20000, max_requests: 20000}]
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: {http_protocol_options: {}}
          # llama.cpp closes a connection after each stream, and vLLM after five idle seconds.
          # A request that reused the connection just then would fail.
          common_http_protocol_options: {max_requests_per_connection: 1}
    - name: berth
      type: STATIC
      # A request keeps a gRPC stream open to Berth until its response ends.
      circuit_breakers:
        thresholds: [{max_connections: 20000, max_pending_requests: 20000, max_requests: 20000}]
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: {http2_protocol_options: {}}
      load_assignment:
        cluster_name: berth
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 9002}}}
