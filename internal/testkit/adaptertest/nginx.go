package adaptertest

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

const nginxConfig = `daemon off;
pid nginx.pid;
error_log stderr;
events {}
http {
	access_log off;
	client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
	server {
		listen %s;
		location / {
			proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
			proxy_pass http://%s;
		}
	}
}
`

// startNginx runs a proxy for upstream until the test ends, and returns its address.
func startNginx(t *testing.T, upstream net.Addr) net.Addr {
	program := os.Getenv("SLUICE_NGINX")
	if program == "" {
		t.Skip("set SLUICE_NGINX to the path of nginx")
	}
	// nginx inherits the socket, so nobody can take its port, and clients need not wait for it.
	ln, _ := listen(t).(*net.TCPListener)
	defer ln.Close()
	socket, err := ln.File()
	require.NoError(t, err)
	defer socket.Close()

	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "nginx.conf"), fmt.Appendf(nil, nginxConfig, ln.Addr(), upstream), 0o600))
	cmd := exec.CommandContext(t.Context(), program, "-p", dir, "-c", "nginx.conf", "-e", "stderr")
	cmd.Env, cmd.ExtraFiles, cmd.Stderr = []string{"NGINX=3;"}, []*os.File{socket}, t.Output()
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) } // A kill would leave its worker running.
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // The end of the test stops it.
	return ln.Addr()
}

// clientFrom connects from another address of the loopback network, all of which Linux has.
func clientFrom(t *testing.T, from string, server net.Addr) *client {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}}
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return dialer.DialContext(ctx, "tcp", server.String())
	}}
	return &client{t: t, addr: server, http: &http.Client{Transport: transport, Timeout: patience}}
}
