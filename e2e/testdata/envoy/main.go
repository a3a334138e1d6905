// This program checks an Envoy configuration against Envoy's API.
//
// It is a module of its own so that it can check against a recent version of that API.
// In Berth's go.mod, that version would raise gRPC's for every program that embeds Berth.
package main

import (
	"errors"
	"fmt"
	"log"
	"os"

	bootstrap "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	extproc "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_proc/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	manager "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/http/early_header_mutation/header_mutation/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"sigs.k8s.io/yaml"
)

func main() {
	if err := check(os.Args[1]); err != nil {
		log.Fatal(err)
	}
	fmt.Println("valid")
}

func check(path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	text, err = yaml.YAMLToJSON(text)
	if err != nil {
		return err
	}
	config, connections, processor := new(bootstrap.Bootstrap), new(manager.HttpConnectionManager), new(extproc.ExternalProcessor)
	if err := protojson.Unmarshal(text, config); err != nil {
		return err
	}
	if err := config.GetStaticResources().GetListeners()[0].GetFilterChains()[0].GetFilters()[0].GetTypedConfig().UnmarshalTo(connections); err != nil {
		return err
	}
	if err := connections.GetHttpFilters()[0].GetTypedConfig().UnmarshalTo(processor); err != nil {
		return err
	}
	return errors.Join(config.ValidateAll(), connections.ValidateAll(), processor.ValidateAll())
}
