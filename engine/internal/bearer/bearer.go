// Package bearer decides which of a user's bearer tokens a run uses.
package bearer

import (
	"encoding/base64"
	"encoding/json"
	"slices"
	"strings"

	"github.com/bridle/bridle/engine/journal"
)

// maxEagerRenewals is how many newer tokens a run stores before it takes only
// those that it needs: some clients sign a new token for every request.
const maxEagerRenewals = 16

// ShouldReplace reports whether token should replace that of the latest run.
func ShouldReplace(s *journal.State, token string) bool {
	run := s.LatestRun()
	switch {
	case !run.Status.Unfinished() && len(s.DetachedCalls()) == 0 || run.Token == "" || token == "" || token == run.Token || !IsUsable(run, token):
		return false
	case run.TokenState.Awaited || !IsUsable(run, run.Token):
		return true
	}
	current, offered := parseTokenClaims(run.Token), parseTokenClaims(token)
	eager := run.TokenState.Renewals < maxEagerRenewals
	switch {
	case current.Issuer != offered.Issuer || (current.Expiry == 0) != (offered.Expiry == 0):
		return false // another kind of credential, which the source may not accept
	case current.Expiry == 0:
		return eager && !slices.Contains(s.Secrets, token)
	case eager:
		return offered.Expiry > current.Expiry
	}
	return offered.remainingSeconds() > 2*current.remainingSeconds()
}

// IsUsable reports whether token has neither expired nor been rejected in run.
func IsUsable(run *journal.Run, token string) bool {
	return !IsExpired(token) && !slices.Contains(run.TokenState.Rejected, token)
}

// tokenClaims is zero for a token that is not a JWT.
type tokenClaims struct {
	Issuer string  `json:"iss"`
	Expiry float64 `json:"exp"` // Unix seconds
}

// parseTokenClaims does not verify the signature: the claims only decide when to send the token.
func parseTokenClaims(token string) (claims tokenClaims) {
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return claims
	}
	payload, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(parts[1], "="))
	if err != nil || json.Unmarshal(payload, &claims) != nil {
		return tokenClaims{}
	}
	return claims
}

func (c tokenClaims) remainingSeconds() float64 {
	return c.Expiry - float64(journal.Now().UnixMilli())/1000
}

// IsExpired reports whether token is a JWT whose expiry has passed.
func IsExpired(token string) bool {
	claims := parseTokenClaims(token)
	return claims.Expiry != 0 && claims.remainingSeconds() <= 0
}
