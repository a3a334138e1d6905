package host

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

const (
	cacheMaxAge   = 30 * 24 * time.Hour
	cacheMaxBytes = 1 << 30
	checksumFile  = "checksum"
)

// A cache keeps machine code on disk, in a folder per metered module.
//
// wazero's own cache trusts its files: a damaged one fails the compile, or
// crashes the process. So an entry is written aside, sealed with a checksum of
// ours and renamed into place, and wazero sees only entries that still match.
type cache struct {
	dir      string
	logger   hclog.Logger
	unusable sync.Once
}

// compile calls build, more than once if need be, with the folder that wazero
// is to use for the module, or with "" for none.
func (c *cache) compile(binary []byte, build func(dir string) error) error {
	if c.dir == "" {
		return build("")
	}
	entry := filepath.Join(c.dir, entryName(binary))
	if sealed(entry) && build(entry) == nil {
		now := time.Now()
		_ = os.Chtimes(entry, now, now) // a read-only cache is still worth using
		c.logger.Debug("loaded compiled code", "entry", entry)
		return nil
	}

	staging, cacheErr := c.stage(entry)
	if cacheErr == nil {
		defer os.RemoveAll(staging)
		if cacheErr = build(staging); cacheErr == nil {
			c.logger.Debug("compiled", "entry", entry)
			// The code is in memory. If another process stores it first, so much the better.
			if err := publish(staging, entry); err != nil && !sealed(entry) {
				c.giveUp(err)
			}
			c.prune()
			return nil
		}
	}
	if err := build(""); err != nil {
		return err // the module is at fault, not the cache
	}
	c.giveUp(cacheErr)
	return nil
}

func (c *cache) giveUp(err error) {
	c.unusable.Do(func() {
		c.logger.Warn("running without the compile cache, so starts are slower; set cache_dir to a folder that can be written", "error", err)
	})
}

// entryName tells apart whatever could make machine code differ, but for the
// processor's features, which wazero's own file names cover.
func entryName(binary []byte) string {
	digest := sha256.New()
	digest.Write(binary)
	fmt.Fprintln(digest, runtime.GOOS, runtime.GOARCH)
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, dependency := range info.Deps {
			if dependency.Path == "github.com/tetratelabs/wazero" {
				fmt.Fprintln(digest, dependency.Version)
			}
		}
	}
	return fmt.Sprintf("%x", digest.Sum(nil))
}

// ownName matches entries and what a killed process left of one. Nothing else
// in the folder is ever deleted.
var ownName = regexp.MustCompile(`^[0-9a-f]{64}(\.staging\d+)?$`)

func (c *cache) stage(entry string) (string, error) {
	// Whoever can write here can run code in this process.
	if err := os.MkdirAll(c.dir, 0o700); err != nil {
		return "", err
	}
	return os.MkdirTemp(c.dir, filepath.Base(entry)+".staging")
}

func publish(staging, entry string) error {
	sum, err := checksum(staging)
	if err != nil {
		return err
	}
	return errors.Join(os.WriteFile(filepath.Join(staging, checksumFile), sum, 0o600), os.RemoveAll(entry), os.Rename(staging, entry))
}

func sealed(entry string) bool {
	want, err := os.ReadFile(filepath.Join(entry, checksumFile))
	if err != nil {
		return false
	}
	found, err := checksum(entry)
	return err == nil && bytes.Equal(found, want)
}

// checksum lists the files of an entry, each with its size and CRC.
func checksum(entry string) (list []byte, err error) {
	files := os.DirFS(entry)
	err = fs.WalkDir(files, ".", func(path string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() || path == checksumFile {
			return err
		}
		file, err := files.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		crc := crc32.New(crc32.MakeTable(crc32.Castagnoli))
		size, err := io.Copy(crc, file)
		list = fmt.Appendf(list, "%08x %d %s\n", crc.Sum32(), size, path)
		return err
	})
	return list, err
}

// prune deletes the entries that are too old, and the least recently used of
// those that are too many. What it fails to delete, it meets again next time.
func (c *cache) prune() {
	listed, _ := os.ReadDir(c.dir)
	var entries []fs.FileInfo
	for _, d := range listed {
		if info, err := d.Info(); err == nil && ownName.MatchString(d.Name()) {
			entries = append(entries, info)
		}
	}
	slices.SortFunc(entries, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	var total int64
	for _, info := range entries {
		entry := filepath.Join(c.dir, info.Name())
		if total += sizeOf(entry); total > cacheMaxBytes || time.Since(info.ModTime()) > cacheMaxAge {
			_ = os.RemoveAll(entry)
		}
	}
}

func sizeOf(entry string) (size int64) {
	files, _ := fs.Glob(os.DirFS(entry), "*/*")
	for _, file := range files {
		if info, err := os.Stat(filepath.Join(entry, file)); err == nil {
			size += info.Size()
		}
	}
	return size
}
