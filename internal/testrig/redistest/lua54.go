package redistest

import (
	"bufio"
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/timer/timer/internal/child"
)

//go:embed lua54.lua
var interpreterLua string

// StartOnLua54 is Start for a server whose scripts run on Lua 5.4, as Dragonfly's do: scores arrive
// as numbers, and a key that the call does not declare is an error. Without the program lua5.4 the
// test is skipped, unless $CI or $TIMER_LUA54 is set.
func StartOnLua54(t testing.TB, args ...string) *Server {
	t.Helper()
	needRedisItself(t, "error texts")
	return start(t, func(dir string) (*Server, error) {
		s, err := Launch(dir, args...)
		if err != nil {
			return nil, err
		}
		s.front, err = newLuaFront(s)
		if err != nil {
			s.Close()
		}
		return s, err
	})
}

// A luaFront is a port in front of a server. It runs EVAL and EVALSHA in a Lua process, whose
// commands go to the server on the caller's own connection, and passes everything else on.
type luaFront struct {
	server   string
	commands map[string]*redis.CommandInfo
	listener net.Listener
	lua      *child.Process

	// A script holds this for writing, which makes it atomic. It guards the rest.
	mu      sync.RWMutex
	toLua   io.Writer
	fromLua *bufio.Reader
	sources map[string]string // by hash
}

func newLuaFront(s *Server) (*luaFront, error) {
	client := s.dial()
	defer client.Close()
	commands, err := client.Command(context.Background()).Result()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command("lua5.4", "-e"+interpreterLua) // joined, since the source starts with "--"
	cmd.Stderr = os.Stderr
	toLua, inErr := cmd.StdinPipe()
	fromLua, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	f := &luaFront{server: s.Addr(), commands: commands, toLua: toLua, fromLua: bufio.NewReader(fromLua), sources: map[string]string{}}
	f.lua, err = child.Start(cmd)
	if err != nil {
		return nil, err
	}
	f.listener, err = net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		f.lua.Kill()
		return nil, err
	}
	go f.accept()
	return f, nil
}

// close ends no connection: those end with the server.
func (f *luaFront) close() {
	_ = f.listener.Close()
	f.lua.Kill()
}

func (f *luaFront) accept() {
	for {
		client, err := f.listener.Accept()
		if err != nil {
			return
		}
		go f.serve(client)
	}
}

func (f *luaFront) serve(client net.Conn) {
	defer client.Close()
	conn, err := net.Dial("tcp", f.server)
	if err != nil {
		return
	}
	defer conn.Close()
	server, requests := &serverConn{conn, bufio.NewReader(conn)}, bufio.NewReader(client)
	for {
		command, err := readCommand(requests)
		if err != nil {
			return
		}
		name := strings.ToLower(command[0])
		if slices.Contains([]string{"subscribe", "psubscribe", "psync", "monitor"}, name) {
			go func() { // from here on the server speaks unasked
				_, _ = io.Copy(conn, io.MultiReader(bytes.NewReader(encodeCommand(command)), requests))
				_ = conn.Close()
			}()
			_, _ = io.Copy(client, server.replies)
			return
		}
		reply, err := f.answer(server, name, command)
		if err != nil {
			return
		}
		_, _ = client.Write(reply) // the next read notices a client that has gone
	}
}

func (f *luaFront) answer(server *serverConn, name string, command []string) ([]byte, error) {
	switch info := f.commands[name]; {
	case name == "eval", name == "evalsha", name == "script":
		f.mu.Lock()
		defer f.mu.Unlock()
	case info != nil && (slices.Contains(info.Flags, "write") || slices.Contains(info.Flags, "readonly")):
		f.mu.RLock()
		defer f.mu.RUnlock()
	}
	switch {
	case name == "eval":
		f.sources[redis.NewScript(command[1]).Hash()] = command[1]
		return f.eval(server, command[1:])
	case name == "evalsha" && f.sources[command[1]] != "":
		return f.eval(server, slices.Concat([]string{f.sources[command[1]]}, command[2:]))
	case name == "evalsha":
		return []byte("-NOSCRIPT No matching script\r\n"), nil
	case name == "script" && strings.EqualFold(command[1], "flush"):
		clear(f.sources)
	}
	return server.do(command...)
}

// eval takes the arguments of EVAL.
func (f *luaFront) eval(server *serverConn, args []string) ([]byte, error) {
	keyCount, _ := strconv.Atoi(args[1])
	// The server judges the caller's rights and the keys' slots.
	reply, err := server.do(slices.Concat([]string{"eval", "return 1"}, args[1:2+keyCount])...)
	if err != nil || isError(reply) {
		return reply, err
	}
	run := scriptRun{server: server, commands: f.commands, keys: args[2 : 2+keyCount]}
	for message := encodeCommand(args); ; {
		_, _ = f.toLua.Write(message) // the next read notices a process that has gone
		kind, err := readMessage(f.fromLua, nil)
		if err != nil {
			return nil, err
		}
		if string(kind) == "+return\r\n" {
			reply, err := readMessage(f.fromLua, nil)
			return reply, errors.Join(err, run.err)
		}
		command, err := readCommand(f.fromLua)
		if err != nil {
			return nil, err
		}
		message = run.call(command)
	}
}

// A scriptRun sends the commands of one call of a script.
type scriptRun struct {
	server   *serverConn
	commands map[string]*redis.CommandInfo
	keys     []string
	wrote    bool
	err      error // of the connection
}

func (r *scriptRun) call(command []string) (reply []byte) {
	info := r.commands[strings.ToLower(command[0])]
	if info == nil {
		return []byte("-ERR unknown command\r\n")
	}
	for _, key := range keysOf(info, command) {
		if !slices.Contains(r.keys, key) {
			return fmt.Appendf(nil, "-ERR the script uses the undeclared key %q\r\n", key)
		}
	}
	reply, r.err = r.server.do(command...)
	if r.wrote && bytes.HasPrefix(reply, []byte("-OOM")) {
		// A full Redis checks only a script's first write, so this one follows a write that changes nothing.
		const afterAWrite = "redis.call('del', KEYS[1]); return redis.pcall(unpack(ARGV))"
		reply, r.err = r.server.do(slices.Concat([]string{"eval", afterAWrite, "1", r.keys[0] + ":none"}, command)...)
	}
	if r.err != nil {
		return []byte("-ERR the server has gone\r\n")
	}
	r.wrote = r.wrote || slices.Contains(info.Flags, "write") && !isError(reply)
	return reply
}

func keysOf(info *redis.CommandInfo, command []string) (keys []string) {
	last := int(info.LastKeyPos)
	if last < 0 {
		last += len(command)
	}
	for i := int(info.FirstKeyPos); i > 0 && i <= min(last, len(command)-1); i += int(info.StepCount) {
		keys = append(keys, command[i])
	}
	return keys
}

type serverConn struct {
	conn    net.Conn
	replies *bufio.Reader
}

func (c *serverConn) do(command ...string) ([]byte, error) {
	if _, err := c.conn.Write(encodeCommand(command)); err != nil {
		return nil, err
	}
	return readMessage(c.replies, nil)
}
