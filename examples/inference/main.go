// Command inference starts Berth in front of SIMULATED model servers, one at
// each address of the configuration. From the root of a built checkout:
//
//	go run ./examples/inference
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/daemon"
	"github.com/berth-scheduler/berth/internal/testkit/modelsim"
)

func main() {
	path := flag.String("c", "examples/inference/berth.toml", "the configuration")
	flag.Parse()
	if err := run(*path); err != nil {
		log.Fatal(err)
	}
}

func run(path string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	config, err := berth.ReadConfig(path)
	if err != nil {
		return err
	}
	if config.Gateway == nil || len(config.Gateway.Endpoints) == 0 {
		return fmt.Errorf("%s has no [[gateway.endpoints]]", path)
	}
	for _, address := range config.Gateway.Endpoints[0].Addresses {
		listener, err := net.Listen("tcp", address)
		if err != nil {
			return err
		}
		server := &http.Server{Handler: modelsim.New(address, "simulated", 20*time.Millisecond), ReadHeaderTimeout: time.Minute}
		defer server.Close()
		go func() { _ = server.Serve(listener) }()
	}
	d, err := daemon.Start(ctx, path, hclog.Default())
	if err != nil {
		return err
	}
	fmt.Printf("The model servers are SIMULATED. Send this twice; the second finds its prompt cached:\n\n"+
		"  curl %s/v1/completions -d '{\"model\": \"simulated\", \"prompt\": \"'\"$(seq -s ' ' 500)\"'\"}'\n\n", config.Gateway.Listen)
	return d.Run(ctx, nil)
}
