package accesslog

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAddressReadsEverySpelling(t *testing.T) {
	for text, want := range map[string]string{
		"192.0.2.1": "192.0.2.1", "192.0.2.1:80": "192.0.2.1", "::ffff:192.0.2.1": "192.0.2.1", "[::ffff:192.0.2.1]": "192.0.2.1",
		"::1": "::1", "FD00::1": "fd00::1", "[2001:db8::1]": "2001:db8::1", "[fd00::1]:80": "fd00::1", "fe80::1%eth0": "fe80::1%eth0",
	} {
		addr, _ := Address(text)
		assert.Equal(t, want, addr.String(), text)
	}
}
