package turn

import (
	"strconv"
	"strings"
	"time"
)

// A state is stored as fields in a fixed order, each a space, a letter and a
// value. A field that is zero is left out:
//
//	1798876913 f p0 d1 w"every 1s" n1 l1000,2000 s0.0333
//
// It starts with Last in Unix seconds. Other times count their whole seconds
// from that one's, and keep their own fraction. It is this terse because Redis
// hashes every byte that passes through Lua, which for JSON is a third of the
// cost of a run.

// fields lists the stored fields, for reading and writing alike.
func (s *state) fields(c *codec) {
	c.flag('f', &s.Fired)
	c.time('p', &s.Previous)
	c.time('d', &s.Due)
	claimed := s.Claim != nil
	c.flag('c', &claimed)
	if claimed {
		if c.reading {
			s.Claim = &claim{}
		}
		c.time('t', &s.Claim.Slot)
		c.flag('x', &s.Claim.Extra)
		c.count('a', &s.Claim.Attempts)
		c.text('h', &s.Claim.Host)
		c.time('b', &s.Claim.Started)
	}
	c.flag('P', &s.Paused)
	c.time('R', &s.Resumed)
	c.time('A', &s.Asked)
	c.text('w', &s.Description)
	c.time('n', &s.Next)
	c.list('l', &s.Later)
	c.time('s', &s.Succeeded)
	c.time('F', &s.Failed)
	c.text('E', &s.Error)
}

func (s *state) encode() string {
	c := codec{out: make([]byte, 0, 160)}
	c.putTime(s.Last)
	c.base = s.Last.Unix()
	s.fields(&c)
	return string(c.out)
}

// decodeState returns nil for a body that is damaged.
func decodeState(body string) *state {
	c := codec{reading: true, rest: body}
	s := &state{Last: c.takeTime()}
	c.base = s.Last.Unix()
	s.fields(&c)
	if c.damaged || c.rest != "" || s.Last.IsZero() {
		return nil
	}
	return s
}

// A codec reads or writes the fields of one body.
type codec struct {
	reading bool
	base    int64 // the second that times count from
	out     []byte
	rest    string
	damaged bool
}

// field reads or writes a tag, and says whether its value is to be read or written.
func (c *codec) field(tag byte, present bool) (read, write bool) {
	if c.reading {
		read = len(c.rest) >= 2 && c.rest[0] == ' ' && c.rest[1] == tag
		if read {
			c.rest = c.rest[2:]
		}
		return read, false
	}
	if present {
		c.out = append(c.out, ' ', tag)
	}
	return false, present
}

func (c *codec) flag(tag byte, v *bool) {
	if read, _ := c.field(tag, *v); read {
		*v = true
	}
}

func (c *codec) count(tag byte, v *int) {
	if read, write := c.field(tag, *v != 0); read {
		*v = int(c.number(c.word(), 32))
	} else if write {
		c.out = strconv.AppendInt(c.out, int64(*v), 10)
	}
}

func (c *codec) list(tag byte, v *[]int64) {
	if read, write := c.field(tag, len(*v) > 0); read {
		for item := range strings.SplitSeq(c.word(), ",") {
			*v = append(*v, c.number(item, 64))
		}
	} else if write {
		for _, n := range *v {
			c.out = append(strconv.AppendInt(c.out, n, 10), ',')
		}
		c.out = c.out[:len(c.out)-1]
	}
}

func (c *codec) text(tag byte, v *string) {
	if read, write := c.field(tag, *v != ""); read {
		quoted, _ := strconv.QuotedPrefix(c.rest) // "" if there is none, which Unquote refuses
		text, err := strconv.Unquote(quoted)
		*v = text
		c.rest = c.rest[len(quoted):]
		c.damaged = c.damaged || err != nil
	} else if write {
		c.out = strconv.AppendQuote(c.out, *v)
	}
}

func (c *codec) time(tag byte, v *time.Time) {
	if read, write := c.field(tag, !v.IsZero()); read {
		*v = c.takeTime()
	} else if write {
		c.putTime(*v)
	}
}

func (c *codec) putTime(t time.Time) {
	c.out = t.AppendFormat(strconv.AppendInt(c.out, t.Unix()-c.base, 10), ".999999999")
}

func (c *codec) takeTime() time.Time {
	seconds, fraction, _ := strings.Cut(c.word(), ".")
	nanos, err := strconv.ParseUint(fraction+"000000000"[min(len(fraction), 9):], 10, 30)
	c.damaged = c.damaged || err != nil || len(fraction) > 9
	// 48 bits of seconds are millions of years, and far from overflowing a Time.
	return time.Unix(c.base+c.number(seconds, 48), int64(nanos)).UTC()
}

// word takes the text up to the next field.
func (c *codec) word() string {
	word, _, _ := strings.Cut(c.rest, " ")
	c.rest = c.rest[len(word):]
	return word
}

func (c *codec) number(text string, bits int) int64 {
	n, err := strconv.ParseInt(text, 10, bits)
	c.damaged = c.damaged || err != nil
	return n
}
