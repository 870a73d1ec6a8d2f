package dashboard

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	_ "embed"
	"encoding/hex"
	"net/http"
	"strings"
	"time"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/batch"
	"github.com/timer/timer/internal/script"
)

//go:embed press.lua
var pressLua string

var pressScript = script.Repeatable(pressLua)

// A press is one button on one drawing of a page. However often it arrives within a minute,
// and at whichever processes, it is carried out once. Redis keeps its notice that long, and
// that is the only source of notices, so no address can make one up.
type press string

const (
	pressBytes    = 16
	recordTimeout = 4 * time.Second // for writing a result, also after the action has used up its time
)

// How the record of a press starts; see press.lua.
const (
	pressUnderWay = "?"
	pressDone     = "="
	pressInDoubt  = "!"
)

// pressOf returns the press that a request, whose form has been parsed, stands for.
func pressOf(r *http.Request) press {
	identity := r.Form.Encode()
	if r.Form.Get("drawn") == "" { // by a program, whose every request counts
		identity = rand.Text()
	}
	sum := sha256.Sum256([]byte(identity))
	return press(hex.EncodeToString(sum[:pressBytes]))
}

// once carries a press out and records its notice, unless another request has or is doing so.
func (d *dashboard) once(ctx context.Context, p press, do func() (notice string, err error)) error {
	const lookEvery = 50 * time.Millisecond
	mine := pressUnderWay + rand.Text()
	for {
		held, err := d.swapPress(ctx, p, "", mine)
		if err != nil || strings.HasPrefix(held, pressDone) {
			return err
		}
		if held == pressInDoubt {
			return inDoubt("That was pressed already", "")
		}
		if held == mine {
			break
		}
		time.Sleep(lookEvery)
	}

	notice, err := do()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), recordTimeout)
	defer cancel()
	if err != nil {
		result := "" // nothing was done, so it may be pressed again
		if explain(err).Status == http.StatusServiceUnavailable {
			result = pressInDoubt
		}
		_, _ = d.swapPress(ctx, p, mine, result) // if this fails, the press stays taken
		return err
	}
	if held, err := d.swapPress(ctx, p, mine, pressDone+notice); err != nil || held == "" {
		// No page can look the notice up, so it is the answer.
		return &problem{Status: http.StatusAccepted, Heading: "Done", Detail: notice}
	}
	return nil
}

// noticeOf returns what a press did, or nothing if that is not known.
func (d *dashboard) noticeOf(ctx context.Context, id string) string {
	if raw, err := hex.DecodeString(id); err != nil || len(raw) != pressBytes {
		return ""
	}
	held, _ := d.swapPress(ctx, press(id), "", "") // the page will say what is wrong
	if notice, done := strings.CutPrefix(held, pressDone); done {
		return notice
	}
	return ""
}

// swapPress changes the record of a press to wanted if it is as expected, and returns
// what it then holds.
func (d *dashboard) swapPress(ctx context.Context, p press, expected, wanted string) (string, error) {
	shard := backend.ShardOf(string(p))
	held := new(string)
	err := batch.New(d.inside().Sender(), batch.Protocol[*string]{
		Script: pressScript,
		Encode: func(r *script.Request, _ []*string) {
			r.Key(d.inside().Backend().Key(shard, "press", string(p)))
			r.Text(expected)
			r.Text(wanted)
		},
		Decode: func(r script.Reply, alone []*string) error {
			*alone[0] = r.Text
			return nil
		},
	}).Do(ctx, shard, held)
	if err != nil {
		return "", err
	}
	return *held, nil
}
