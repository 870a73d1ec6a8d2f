package server

import (
	"encoding/base64"
	"strconv"
	"strings"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/queue"
)

// receiptOf returns URL-safe text with which a client can acknowledge a claim, at
// any server.
func receiptOf(c queue.Claim) string {
	return strconv.FormatInt(c.Token, 10) + "." + base64.RawURLEncoding.EncodeToString([]byte(c.ID))
}

// readReceipts returns the acknowledgements that receipts stand for.
func readReceipts(receipts []string) ([]queue.Ending, error) {
	endings := make([]queue.Ending, len(receipts))
	for i, receipt := range receipts {
		digits, encoded, _ := strings.Cut(strings.TrimSpace(receipt), ".")
		token, badToken := strconv.ParseUint(digits, 10, 59)
		id, badID := base64.RawURLEncoding.DecodeString(encoded)
		if badToken != nil || badID != nil || backend.CheckName("the id", string(id)) != nil {
			return nil, invalid("%.40q is not a receipt", receipt)
		}
		endings[i] = queue.Ending{ID: string(id), Token: int64(token), Result: queue.Acknowledged}
	}
	return endings, nil
}
