package dashboard

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/timer/timer/internal/display"
)

// label writes a whole name so that no other looks the same for its spaces or hidden
// characters. [display.Unescape] undoes it.
func label(name string) string {
	shown := showBlanks(display.Text(name))
	if display.Unescape(shown) == name {
		return shown
	}
	return showBlanks(escapeName(name))
}

// escapeName writes a name in printable characters, since a form would alter line
// breaks and bytes that are not UTF-8. [display.Unescape] undoes it.
func escapeName(name string) string { return display.Text(strings.ReplaceAll(name, `\`, `\\`)) }

// showBlanks escapes what leaves no mark, but for a lone space between words and for
// what joins or varies the letters of other scripts.
func showBlanks(text string) string {
	var shown []byte
	for i, r := range text {
		loneSpace := i > 0 && text[i-1] != ' ' && i < len(text)-1 && text[i+1] != ' '
		modifies := r == '\u200c' || r == '\u200d' || unicode.Is(unicode.Variation_Selector, r)
		afterASCII := len(shown) == 0 || shown[len(shown)-1] < utf8.RuneSelf
		switch {
		case r == ' ' && !loneSpace:
			shown = append(shown, `\x20`...)
		case modifies && afterASCII, r >= utf8.RuneSelf && unicode.In(r, unicode.Zs, unicode.Other_Default_Ignorable_Code_Point):
			shown = append(shown, strings.Trim(strconv.QuoteRuneToASCII(r), "'")...)
		default:
			shown = utf8.AppendRune(shown, r)
		}
	}
	return string(shown)
}
