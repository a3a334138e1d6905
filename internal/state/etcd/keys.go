package etcd

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// formatName and formatVersion make up the value of the key "format".
// A new kind of record or a new field needs no new version, because Berth refuses those that it doesn't know.
const formatName, formatVersion = "berth ", "1"

// keys names the keys under one prefix. Those that end with a slash are the prefixes of several.
type keys struct {
	root, format, snapshot, log, parts string
	// replicas has the election and the members below it, so that one read finds both.
	replicas, election, members string
}

func keysUnder(prefix string) keys {
	root := prefix + "/"
	return keys{
		root: root, format: root + "format", snapshot: root + "snapshot", log: root + "log/", parts: root + "parts/",
		replicas: root + "replicas/", election: root + "replicas/election/", members: root + "replicas/members/",
	}
}

// Numbers are padded so that the keys sort as the numbers do.

func (k keys) entry(number uint64) string { return fmt.Sprintf("%s%020d", k.log, number) }

func (k keys) partsOfEntry(number uint64) string {
	return fmt.Sprintf("%s%020d/entry/", k.parts, number)
}

// partsOfSnapshot sorts after the parts of the entry with that number, and before those of the next.
func (k keys) partsOfSnapshot(number uint64) string {
	return fmt.Sprintf("%s%020d/snapshot/", k.parts, number)
}

func partKey(parts string, index int) string { return fmt.Sprintf("%s%06d", parts, index) }

// checkFormat accepts a prefix that is empty.
func (c *Client) checkFormat(ctx context.Context) error {
	found, err := c.transact(ctx, nil, clientv3.OpGet(c.keys.format), clientv3.OpGet(c.keys.root, clientv3.WithPrefix(), clientv3.WithKeysOnly(), clientv3.WithLimit(1)))
	if err != nil {
		return err
	}
	format, first := found.Responses[0].GetResponseRange().Kvs, found.Responses[1].GetResponseRange().Kvs
	c.isEmpty = len(first) == 0
	if c.isEmpty {
		return c.checkNotNested(ctx)
	}
	if len(format) == 0 || !strings.HasPrefix(string(format[0].Value), formatName) {
		return fmt.Errorf("the prefix %q already holds foreign data, such as the key %.200q; choose another prefix", c.config.Prefix, first[0].Key)
	}
	if version := strings.TrimPrefix(string(format[0].Value), formatName); version != formatVersion {
		return c.tooNew(fmt.Errorf("it has format version %.20q, and this Berth reads version %s", version, formatVersion))
	}
	return nil
}

// checkNotNested refuses a prefix inside that of other replicas, because deleting their state would delete this one too.
func (c *Client) checkNotNested(ctx context.Context) error {
	for outer := c.config.Prefix; strings.LastIndex(outer, "/") > 0; {
		outer = outer[:strings.LastIndex(outer, "/")]
		found, err := c.get(ctx, keysUnder(outer).format)
		if errors.Is(err, rpctypes.ErrPermissionDenied) { // this user may see nothing further out
			return nil
		} else if err != nil {
			return err
		}
		if len(found.Kvs) > 0 && strings.HasPrefix(string(found.Kvs[0].Value), formatName) {
			return fmt.Errorf("the prefix %q lies inside %q, which holds another state of Berth's; choose one beside it, such as %q", c.config.Prefix, outer, outer+"-2")
		}
	}
	return nil
}

// claimPrefix marks an empty prefix as Berth's. Another replica may do so at the same moment.
func (c *Client) claimPrefix(ctx context.Context) error {
	if !c.isEmpty {
		return nil
	}
	unclaimed := clientv3.Compare(clientv3.CreateRevision(c.keys.format), "=", 0)
	if _, err := c.transact(ctx, []clientv3.Cmp{unclaimed}, clientv3.OpPut(c.keys.format, formatName+formatVersion)); err != nil {
		return err
	}
	return c.checkFormat(ctx)
}

func (c *Client) tooNew(cause error) error {
	return fmt.Errorf("the state under the prefix %q comes from a newer Berth (%w); run that Berth", c.config.Prefix, cause)
}

func (c *Client) damaged(cause error) error {
	return fmt.Errorf("the state under the prefix %q is damaged (%w); import a backup under another prefix", c.config.Prefix, cause)
}
