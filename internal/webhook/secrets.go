package webhook

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strings"
)

const (
	minSecret  = 16 // bytes
	maxSecrets = 10
)

// parseSecrets returns the keys in [Config.Secret].
func parseSecrets(text string) (keys [][]byte, err error) {
	// A long secret may come in lines, as openssl prints it.
	unwrapped := strings.NewReplacer("whsec_", " whsec_", ",", " ", "\r", "", "\n", "").Replace(text)
	secrets := strings.Fields(unwrapped)
	if len(secrets) > maxSecrets {
		return nil, fmt.Errorf("there are %d signing secrets; the limit is %d", len(secrets), maxSecrets)
	}
	if text != "" && len(secrets) == 0 {
		secrets = []string{text}
	}
	for i, secret := range secrets {
		key, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.TrimPrefix(secret, "whsec_"), "="))
		if err != nil || len(key) < minSecret {
			return nil, fmt.Errorf(`signing secret %d must be "whsec_" and %d or more bytes in base64; make one with: echo "whsec_$(openssl rand -base64 32)"`, i+1, minSecret)
		}
		keys = append(keys, key)
	}
	return keys, nil
}

// sign returns a signature by each key.
func (c *Client) sign(content []byte) string {
	signatures := make([]string, len(c.keys))
	for i, key := range c.keys {
		mac := hmac.New(sha256.New, key)
		mac.Write(content)
		signatures[i] = "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
	}
	return strings.Join(signatures, " ")
}
