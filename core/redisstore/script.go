package redisstore

import (
	"embed"
	"regexp"
	"strconv"
	"strings"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/algorithm"
)

//go:embed lua
var luaFiles embed.FS

// unchanged ends the errors that the script gives before its first write.
const unchanged = "(nothing was changed)"

// assemble joins the script's files, and fills in their constants.
func assemble() string {
	constants := []string{"UNUSED", "'-'", "UNCHANGED", strconv.Quote(" " + unchanged)}
	for _, c := range []struct {
		name  string
		value int64
	}{
		{"ADJUST", int64(adjust)}, {"BLOCK", int64(block)}, {"PEEK", int64(peek)}, {"RESET", int64(reset)}, {"HAS_TIME", hasTime},
		{"FIXED", int64(core.KindFixed)}, {"SLIDING", int64(core.KindSliding)}, {"TOKEN", int64(core.KindToken)}, {"LEAKY", int64(core.KindLeaky)},
		{"TAG_W", 'W'}, {"TAG_S", 'S'}, {"TAG_B", 'B'}, {"TAG_X", 'X'},
		{"SHADOW", int64(shadow)}, {"BANS_KEY", int64(bansKey)},
		{"MAX_USED", algorithm.MaxUsed}, {"MAX_DEBT", algorithm.MaxDebt.Microseconds()}, {"MAX_TIME", 1 << 53},
		// A key outlives its counter by so many milliseconds. It needs more of them if
		// the client's clock counts, since it is the server's that expires it.
		{"SHORT_GRACE", 1000}, {"LONG_GRACE", 60_000},
	} {
		constants = append(constants, c.name, strconv.FormatInt(c.value, 10))
	}
	read := func(name string) string {
		text, _ := luaFiles.ReadFile("lua/" + strings.TrimPrefix(name, "--include ")) // A missing one would fail every test.
		return string(text)
	}
	return strings.NewReplacer(constants...).Replace(regexp.MustCompile(`--include \S+`).ReplaceAllStringFunc(read("main.lua"), read))
}
