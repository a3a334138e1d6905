package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/host"
	"github.com/berth-scheduler/berth/internal/authoring/catalog"
	"github.com/berth-scheduler/berth/internal/cli/report"
	"github.com/berth-scheduler/berth/internal/registry"
)

const referenceHelp = "REF is HOST/REPOSITORY:TAG, with or without oci:// before it.\n" +
	"A password comes from Docker's credentials file, which docker login writes."

func newFetcher(cmd *cobra.Command, config berth.Config) berth.Fetcher {
	return registry.NewFetcher(config.CacheDir, "", logger(cmd))
}

func pushCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "push FILE REF",
		Short: "Store a plugin in an OCI registry",
		Long:  "Checks that FILE is a plugin, stores it in an OCI registry, and prints the source that names exactly this version.\n" + referenceHelp,
		Args:  cobra.ExactArgs(2),
		RunE:  func(cmd *cobra.Command, args []string) error { return push(cmd, args[0], args[1]) },
	}
}

func push(cmd *cobra.Command, path, reference string) error {
	ref, err := registry.Parse(reference)
	if err != nil {
		return err
	}
	binary, err := host.ReadFile(path)
	if err != nil {
		return err
	}
	item, err := catalog.InspectBytes(cmd.Context(), newHost(cmd, ""), path, binary)
	if err != nil {
		return err
	}
	digest, err := registry.Push(cmd.Context(), ref, item.Name, binary)
	if err != nil {
		return err
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "Pushed %s to %s. This source will always name the same version:\n", report.Safe(path), ref)
	_, err = fmt.Fprintln(cmd.OutOrStdout(), ref.At(digest))
	return failed(err)
}

func pullCommand() *cobra.Command {
	var out string
	cmd := &cobra.Command{
		Use:   "pull REF -o FILE",
		Short: "Get a plugin from an OCI registry",
		Long:  "Gets a plugin from an OCI registry, checks it, and only then writes FILE.\n" + referenceHelp + "\nIn place of :TAG, REF may end in @sha256:DIGEST.",
		Args:  cobra.ExactArgs(1),
		RunE:  func(cmd *cobra.Command, args []string) error { return pull(cmd, args[0], out) },
	}
	cmd.Flags().StringVarP(&out, "output", "o", "", "the `FILE` to write")
	return cmd
}

func pull(cmd *cobra.Command, reference, out string) error {
	ref, err := registry.Parse(reference)
	if err != nil {
		return err
	}
	if info, err := os.Stat(out); out == "" || err == nil && !info.Mode().IsRegular() {
		return errors.New("want -o with the path of a file to write, such as -o plugins/NAME.wasm")
	}
	artifact, err := registry.Pull(cmd.Context(), ref)
	if err != nil {
		return err
	}
	if _, err := catalog.InspectBytes(cmd.Context(), newHost(cmd, ""), ref.String(), artifact.Wasm); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(out), 0o777); err != nil {
		return failed(err)
	}
	if err := replaceFile(out, artifact.Wasm); err != nil {
		return failed(err)
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s: %s, from %s\n", report.Safe(out), report.Plural(len(artifact.Wasm), "byte"), ref.At(artifact.Digest.String()))
	return failed(err)
}
