package scaffold

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
)

// An Update says what was done to a copy of the SDK. The names in its lists are relative to the
// plugin's folder.
type Update struct {
	Added, Changed, Removed []string
	// Edited lists the changed and removed files that were not as Berth wrote them. They were
	// moved into the folder Backup.
	Edited []string
	Backup string
	// Own lists what the author has added inside the copy, which stays where it is. A whole
	// folder is named once, with a slash at the end.
	Own []string
}

// IsEmpty reports whether the copy was up to date already.
func (u Update) IsEmpty() bool { return len(u.Added)+len(u.Changed)+len(u.Removed) == 0 }

// Update gives the copy the same SDK as a new plugin gets. If it fails, it undoes its changes.
func (c SDKCopy) Update() (Update, error) {
	files, err := Plugin{Language: c.Language, Kind: kinds[0]}.files() // the SDK is the same for every name and kind
	if err != nil {
		return Update{}, err
	}
	u, err := c.compare(files)
	if err != nil || u.IsEmpty() {
		return u, err
	}
	u.Backup, err = apply(c.Dir, u, files)
	return u, err
}

// A comparison works out an Update, and writes nothing.
type comparison struct {
	Update
	plugin  fs.FS
	wanted  map[string][]byte // today's SDK, less the files that have been compared
	written map[string]string // the checksums of the files that Berth wrote last time
	folders map[string]bool   // true for a folder of today's SDK, false for one that only the older SDK has
}

func (c SDKCopy) compare(newPlugin map[string][]byte) (Update, error) {
	cmp := comparison{plugin: os.DirFS(c.Dir), wanted: sdkPart(newPlugin), folders: map[string]bool{}}
	if err := cmp.readChecksums(c.Language, newPlugin[checksumFile]); err != nil {
		return Update{}, err
	}
	for name := range cmp.written {
		cmp.noteFolders(name, false)
	}
	for name := range cmp.wanted {
		cmp.noteFolders(name, true)
	}
	if _, err := fs.Lstat(cmp.plugin, c.Name); !errors.Is(err, fs.ErrNotExist) {
		if err := fs.WalkDir(cmp.plugin, c.Name, cmp.visit); err != nil {
			return Update{}, err
		}
	}
	cmp.Added = append(cmp.Added, slices.Sorted(maps.Keys(cmp.wanted))...)
	return cmp.Update, nil
}

func (c *comparison) readChecksums(language string, want []byte) error {
	info, err := fs.Lstat(c.plugin, checksumFile)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		c.written, _ = parseChecksums(firstReleaseChecksums[language])
		c.Added = append(c.Added, checksumFile)
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return c.inTheWay(checksumFile, "file")
	}
	text, err := fs.ReadFile(c.plugin, checksumFile)
	var intact bool
	if c.written, intact = parseChecksums(string(text)); !intact {
		c.Edited = append(c.Edited, checksumFile)
	}
	if checksum(text) != checksum(want) {
		c.Changed = append(c.Changed, checksumFile)
	}
	return err
}

func (c *comparison) noteFolders(file string, wanted bool) {
	for folder := path.Dir(file); folder != path.Dir(folder); folder = path.Dir(folder) {
		c.folders[folder] = wanted
	}
}

// visit never follows a link, so an update changes nothing outside the plugin's folder.
func (c *comparison) visit(name string, entry fs.DirEntry, err error) error {
	_, wantedFile := c.wanted[name]
	wantedFolder, knownFolder := c.folders[name]
	switch {
	case err != nil:
		return err
	case entry.Type().IsRegular() && !wantedFolder && (wantedFile || c.written[name] != ""):
		return c.compareFile(name)
	case wantedFile:
		return c.inTheWay(name, "file")
	case entry.IsDir() && knownFolder:
		return nil
	case wantedFolder:
		return c.inTheWay(name, "folder")
	case entry.IsDir():
		c.Own = append(c.Own, name+"/")
		return fs.SkipDir
	}
	c.Own = append(c.Own, name)
	return nil
}

func (c *comparison) compareFile(name string) error {
	content, err := fs.ReadFile(c.plugin, name)
	if err != nil {
		return err
	}
	want, wanted := c.wanted[name]
	delete(c.wanted, name)
	found := checksum(content)
	switch {
	case !wanted:
		c.Removed = append(c.Removed, name)
	case found != checksum(want):
		c.Changed = append(c.Changed, name)
	default:
		return nil
	}
	if found != c.written[name] {
		c.Edited = append(c.Edited, name)
	}
	return nil
}

func (c *comparison) inTheWay(name, kind string) error {
	if target, err := fs.ReadLink(c.plugin, name); err == nil {
		return fmt.Errorf("%s is a link to %s, and the SDK needs a %s there; remove the link, and run this again", name, target, kind)
	}
	return fmt.Errorf("%s is not a %s, and the SDK needs one there; move it away, and run this again", name, kind)
}
