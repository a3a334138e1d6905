package e2e_test

import (
	"bufio"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// clientCommand runs berth against a server. It takes no setting of the client from the tests' own environment.
func clientCommand(server string, args ...string) *exec.Cmd {
	cmd := command(args...)
	cmd.Env = append(cmd.Env, "BERTH_SERVER="+server, "BERTH_TOKEN_FILE=", "BERTH_CA_FILE=")
	return cmd
}

// cli runs a command of the client against the daemon.
func (d *daemon) cli(args ...string) result {
	d.t.Helper()
	return finish(d.t, clientCommand(d.url, args...), "")
}

// says runs a command that must succeed, and returns its output with each run of spaces as one.
func (d *daemon) says(args ...string) string {
	d.t.Helper()
	r := d.cli(args...)
	require.Zero(d.t, r.status, "%v: %s", args, r.stderr)
	var lines []string
	for line := range strings.Lines(r.stdout) {
		lines = append(lines, strings.Join(strings.Fields(line), " ")+"\n")
	}
	return strings.Join(lines, "")
}

// failsInOneLine checks that a command has printed nothing but one line of error.
func (r result) failsInOneLine(t testing.TB, status int, parts ...string) {
	t.Helper()
	assert.Equal(t, status, r.status, r.stderr)
	assert.Empty(t, r.stdout)
	assert.Regexp(t, `^berth: [^\n\x1b]+\n$`, r.stderr)
	containsEach(t, r.stderr, parts...)
}

func containsEach(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		assert.Contains(t, text, part)
	}
}

// A background is a command of the client that is still running.
type background struct {
	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr <-chan string
}

func (d *daemon) inBackground(args ...string) background {
	cmd := clientCommand(d.url, args...)
	linesOf := func(pipe io.ReadCloser, err error) <-chan string {
		require.NoError(d.t, err)
		lines := make(chan string, 1000)
		go func() {
			defer close(lines)
			for scanner := bufio.NewScanner(pipe); scanner.Scan(); {
				lines <- scanner.Text()
			}
		}()
		return lines
	}
	b := background{d.t, cmd, linesOf(cmd.StdoutPipe()), linesOf(cmd.StderrPipe())}
	require.NoError(d.t, cmd.Start())
	d.t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return b
}

// next returns a line of the command's output, or "" at its end.
func (b background) next(lines <-chan string) string {
	b.t.Helper()
	select {
	case line := <-lines:
		return line
	case <-time.After(time.Minute):
		require.FailNow(b.t, "the command printed nothing more", "%v", b.cmd.Args)
		return ""
	}
}

// end waits for the command to exit, and returns the output that has not been read.
func (b background) end() (r result) {
	b.t.Helper()
	rest := func(lines <-chan string) (text string) {
		for line := b.next(lines); line != ""; line = b.next(lines) {
			text += line + "\n"
		}
		return text
	}
	r.stdout, r.stderr = rest(b.stdout), rest(b.stderr)
	_ = b.cmd.Wait()
	r.status = b.cmd.ProcessState.ExitCode()
	return r
}

func (b background) signal(signal os.Signal) { require.NoError(b.t, b.cmd.Process.Signal(signal)) }

// completions returns what a shell is offered for the last argument.
func (d *daemon) completions(args ...string) []string {
	d.t.Helper()
	lines := strings.Fields(d.says(slices.Concat([]string{"__complete", args[0], "--timeout=1m"}, args[1:])...))
	require.Equal(d.t, ":4", lines[len(lines)-1], "file names must not be offered")
	return lines[:len(lines)-1]
}

func jsonText(t testing.TB, text string) string {
	quoted, err := json.Marshal(text)
	require.NoError(t, err)
	return string(quoted)
}
