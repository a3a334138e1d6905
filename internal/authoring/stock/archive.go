package stock

import (
	"archive/tar"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"
)

//go:embed packed
var packed embed.FS

const archivePath = "packed/plugins.tar.zst"

// Pack writes the stock plugins of a folder as the archive that a release embeds.
// Most of each module is Go's runtime, so the window is wide enough to reach back over several modules.
func Pack(w io.Writer, folder fs.FS) error {
	compressed, err := zstd.NewWriter(w, zstd.WithEncoderLevel(zstd.SpeedBestCompression), zstd.WithWindowSize(64<<20))
	if err != nil {
		return err
	}
	archive := tar.NewWriter(compressed)
	for _, name := range Names() {
		module, err := fs.ReadFile(folder, name+".wasm")
		if err != nil {
			return err
		}
		if err := archive.WriteHeader(&tar.Header{Name: name + ".wasm", Mode: 0o644, Size: int64(len(module))}); err != nil {
			return err
		}
		if _, err := archive.Write(module); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), compressed.Close())
}

func unpack(r io.Reader, names []string) (map[string][]byte, error) {
	decompressed, err := zstd.NewReader(r)
	if err != nil {
		return nil, err
	}
	defer decompressed.Close()
	archive, modules := tar.NewReader(decompressed), map[string][]byte{}
	for slices.ContainsFunc(names, func(name string) bool { return modules[name] == nil }) {
		header, err := archive.Next()
		if err != nil {
			return nil, fmt.Errorf("unpacking the stock plugins: %w", err)
		}
		if name := strings.TrimSuffix(header.Name, ".wasm"); slices.Contains(names, name) {
			if modules[name], err = io.ReadAll(archive); err != nil {
				return nil, fmt.Errorf("unpacking %s: %w", name, err)
			}
		}
	}
	return modules, nil
}
