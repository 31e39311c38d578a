package fiberlimit

import "github.com/gofiber/fiber/v2"

// header is the reply's header. Names come in canonical form, so it avoids the
// calls that would normalise them again.
type header struct{ c *fiber.Ctx }

func (h header) Get(name string) (value string) {
	h.c.Response().Header.VisitAll(func(k, v []byte) {
		if value == "" && string(k) == name {
			value = string(v)
		}
	})
	return value
}

func (h header) Set(name, value string) {
	h.c.Response().Header.SetCanonical([]byte(name), []byte(value))
}

func (h header) Del(name string) { h.c.Response().Header.Del(name) }
