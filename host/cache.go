package host

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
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

	"github.com/berth-scheduler/berth/host/internal/meter"
)

const (
	cacheMaxAge   = 30 * 24 * time.Hour
	cacheMaxBytes = 1 << 30
	checksumFile  = "checksum"
	meteredFile   = "metered"
	factsFile     = "metered.json"
)

// A cache keeps each module's metered form and machine code on disk, in a folder.
//
// wazero's own cache trusts its files: a damaged one fails the compile, or
// crashes the process. So an entry is written aside, sealed with a checksum of
// ours and renamed into place, and wazero sees only entries that still match.
type cache struct {
	dir          string
	meterVersion []byte
	logger       hclog.Logger
	unusable     sync.Once
}

// The steps from a module to machine code. A dir is the folder that wazero is to use, or "" for none.
type steps struct {
	// rehearse shows that the other two stay within their limits.
	rehearse func(dir string) error
	rewrite  func() (*meter.Module, error)
	build    func(m *meter.Module, dir string) error
}

// compile builds, more than once if need be. It takes the other steps only for a module that isn't stored.
func (c *cache) compile(digest [sha256.Size]byte, s steps) error {
	entry := filepath.Join(c.dir, c.entryName(digest))
	if c.dir != "" && sealed(entry) {
		if m, err := readMetered(entry); err == nil && s.build(m, entry) == nil {
			now := time.Now()
			_ = os.Chtimes(entry, now, now) // a read-only cache is still worth using
			c.logger.Debug("loaded compiled code", "entry", entry)
			return nil
		}
	}
	staging, cacheErr := c.stage(entry)
	defer os.RemoveAll(staging)
	if err := s.rehearse(staging); err != nil {
		return err
	}
	m, err := s.rewrite()
	if err != nil {
		return err
	}
	if staging != "" {
		if cacheErr = s.build(m, staging); cacheErr == nil {
			c.logger.Debug("compiled", "entry", entry)
			// The code is in memory. If another process stores it first, so much the better.
			if err := publish(m, staging, entry); err != nil && !sealed(entry) {
				c.giveUp(err)
			}
			c.prune()
			return nil
		}
	}
	if err := s.build(m, ""); err != nil {
		return err // the module is at fault, not the cache
	}
	if cacheErr != nil {
		c.giveUp(cacheErr)
	}
	return nil
}

func readMetered(entry string) (*meter.Module, error) {
	m := new(meter.Module)
	facts, err := os.ReadFile(filepath.Join(entry, factsFile))
	if err != nil {
		return nil, err
	}
	m.Binary, err = os.ReadFile(filepath.Join(entry, meteredFile))
	return m, errors.Join(err, json.Unmarshal(facts, m))
}

func writeMetered(m *meter.Module, entry string) error {
	facts, err := json.Marshal(m)
	return errors.Join(err, os.WriteFile(filepath.Join(entry, factsFile), facts, 0o600), os.WriteFile(filepath.Join(entry, meteredFile), m.Binary, 0o600))
}

func (c *cache) giveUp(err error) {
	c.unusable.Do(func() {
		c.logger.Warn("running without the compile cache, so starts are slower; set cache_dir to a folder that can be written", "error", err)
	})
}

// entryName tells apart whatever could make machine code differ, but for the
// processor's features, which wazero's own file names cover.
func (c *cache) entryName(module [sha256.Size]byte) string {
	digest := sha256.New()
	digest.Write(module[:])
	digest.Write(c.meterVersion)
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

// stage returns a folder for a new entry, or "" if there can be none.
func (c *cache) stage(entry string) (string, error) {
	if c.dir == "" {
		return "", nil
	}
	// Whoever can write here can run code in this process.
	if err := os.MkdirAll(c.dir, 0o700); err != nil {
		return "", err
	}
	return os.MkdirTemp(c.dir, filepath.Base(entry)+".staging")
}

func publish(m *meter.Module, staging, entry string) error {
	if err := writeMetered(m, staging); err != nil {
		return err
	}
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
	_ = filepath.Walk(entry, func(_ string, info fs.FileInfo, _ error) error {
		if info != nil {
			size += info.Size()
		}
		return nil
	})
	return size
}
