package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/BurntSushi/toml"
	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/host"
	"github.com/berth-scheduler/berth/internal/authoring/conformance"
	"github.com/berth-scheduler/berth/internal/authoring/scaffold"
	"github.com/berth-scheduler/berth/internal/authoring/toolchain"
	"github.com/berth-scheduler/berth/internal/cli/report"
	"github.com/berth-scheduler/berth/internal/input"
)

func newCommand() *cobra.Command {
	var language, kind string
	cmd := &cobra.Command{
		Use:   "new DIR",
		Short: "Start a working plugin, named after DIR, with a test and sample files",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			p, err := scaffold.New(args[0], language, kind)
			if err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "The %s %s is in %s. There, run:\n\n"+
				"  berth plugin build . -o plugins/%[2]s.wasm\n  berth schedule --candidates candidates.jsonl --requests requests.jsonl --explain\n  %[4]s\n",
				p.Kind, p.Name, report.Safe(args[0]), p.TestCommand())
			return failed(err)
		},
	}
	cmd.Flags().StringVar(&language, "lang", "go", "go, rust or c")
	cmd.Flags().StringVar(&kind, "kind", "scorer", "filter, scorer or picker")
	return cmd
}

func buildCommand() *cobra.Command {
	var out string
	cmd := &cobra.Command{
		Use:   "build DIR -o FILE",
		Short: "Compile a plugin with its language's own toolchain",
		Args:  cobra.ExactArgs(1),
		RunE:  func(cmd *cobra.Command, args []string) error { return build(cmd, args[0], out) },
	}
	cmd.Flags().StringVarP(&out, "output", "o", "", "the `FILE` to write (default DIR/plugins/NAME.wasm)")
	return cmd
}

func build(cmd *cobra.Command, dir, out string) error {
	tools, err := toolchain.For(dir)
	if err != nil {
		return err
	}
	absolute, err := filepath.Abs(dir)
	out = cmp.Or(out, filepath.Join(dir, "plugins", filepath.Base(absolute)+".wasm"))
	if filepath.Ext(out) != ".wasm" {
		err = fmt.Errorf("-o is %s; want a file that ends in .wasm", out)
	}
	if err := errors.Join(err, tools.Check(cmd.Context(), dir)); err != nil {
		return err
	}
	binary, err := tools.Build(cmd.Context(), dir, cmd.ErrOrStderr())
	if err != nil {
		return failed(err)
	}
	// Loading it first keeps a good file from being replaced by a bad one, and leaves its code in the cache.
	module, err := newHost(cmd, "").Load(cmd.Context(), filepath.Base(out), binary, host.Limits{Memory: host.MaxMemory})
	if err != nil {
		return failed(fmt.Errorf("%s compiles, but is no plugin: %w", dir, err))
	}
	err = errors.Join(module.Close(), os.MkdirAll(filepath.Dir(out), 0o777))
	if err := cmp.Or(err, replaceFile(out, binary)); err != nil {
		return failed(err)
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s: %s, sha256 %s\n", report.Safe(out), report.Plural(len(binary), "byte"), module.Digest())
	return failed(err)
}

func testCommand() *cobra.Command {
	var config, request string
	var asJSON bool
	var o conformance.Options
	cmd := &cobra.Command{
		Use:   "test FILE",
		Short: "Check that a .wasm file behaves as a plugin must, and measure its cost",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if o.Config, err = pluginSettings(config); err != nil {
				return fmt.Errorf("--config: %w", err)
			}
			if o.Request, err = sampleRequest(request); err != nil {
				return fmt.Errorf("--request: %w", err)
			}
			return test(cmd, args[0], o, asJSON)
		},
	}
	cmd.Flags().StringVar(&config, "config", "", "the plugin's `SETTINGS`: a JSON object or a TOML table, or a file with one")
	cmd.Flags().StringVar(&request, "request", `{"id": "sample"}`, "a sample `REQUEST` with the spec, labels or demand that the plugin needs: a JSON object, or a file with one")
	cmd.Flags().DurationVar(&o.Limits.Timeout, "timeout", host.DefaultTimeout, "the deadline of one call")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

// textOrFile returns a flag's value if it has one of the marks, and otherwise reads the file that it names.
func textOrFile(value, marks string, limit int) (string, error) {
	if value == "" || strings.ContainsAny(value, marks) {
		return value, nil
	}
	return input.Text(value, limit)
}

func sampleRequest(value string) (berth.Request, error) {
	text, err := textOrFile(value, "{", input.MaxRecordSize)
	if err != nil {
		return berth.Request{}, err
	}
	r, err := input.ParseRequest([]byte(text))
	if err != nil {
		if all, _ := input.Requests(strings.NewReader(text)); len(all) > 1 {
			return r, fmt.Errorf("it holds %d requests; give one", len(all))
		}
	}
	return r, err
}

// pluginSettings reads settings in JSON, or as they stand in berth.toml.
func pluginSettings(value string) ([]byte, error) {
	text, err := textOrFile(value, "{=", berth.MaxConfigSize)
	if err != nil {
		return nil, err
	}
	if text = strings.TrimSpace(text); text == "" || json.Valid([]byte(text)) {
		return []byte(text), nil
	}
	if text[0] == '{' {
		text = "config = " + text
	} else {
		text = "[config]\n" + text
	}
	var wrapped struct{ Config map[string]any }
	if _, err := toml.Decode(text, &wrapped); err != nil {
		return nil, fmt.Errorf(`want JSON such as {"metric": "price"}, or TOML such as { metric = "price" }: %w`, err)
	}
	return json.Marshal(wrapped.Config)
}

func test(cmd *cobra.Command, path string, o conformance.Options, asJSON bool) error {
	binary, err := host.ReadFile(path)
	if err != nil {
		return err
	}
	// The results tell of each fault, and thousands of calls would fill the log.
	sandbox := host.Options{CacheDir: berth.DefaultCacheDir(), Logger: hclog.NewNullLogger()}
	if cmd.Flag("log-level").Changed {
		sandbox.Logger = logger(cmd)
	}
	results := conformance.Run(cmd.Context(), host.New(sandbox), binary, o)
	if asJSON {
		err = jsonEncoder(cmd.OutOrStdout()).Encode(results)
	} else {
		err = report.Checks(cmd.OutOrStdout(), results)
	}
	failures := 0
	for _, r := range results {
		if r.Outcome == conformance.Failed {
			failures++
		}
	}
	if failures > 0 {
		err = errors.Join(err, fmt.Errorf("%s failed %s", path, report.Plural(failures, "check")))
	}
	return failed(err)
}
