// Package trigger supports unattended runs: schedules and incoming webhooks
// start them, and notifications report their status.
package trigger

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"unicode/utf8"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/spec"
)

// ErrSignature reports a delivery whose signature is invalid or expired.
var ErrSignature = errors.New("the delivery's signature is not accepted")

// ErrPing reports a sender's test delivery, which starts no run.
var ErrPing = errors.New("the delivery is a ping")

// ReceiveWebhook starts the run for a webhook delivery, or returns the run that the delivery already started.
func ReceiveWebhook(ctx context.Context, runs *engine.Engine, agent journal.AgentRef, t *spec.Trigger, header http.Header, body []byte) (engine.Run, error) {
	delivery, err := verifySignature(t.Secret, header, body)
	if err != nil {
		return engine.Run{}, fmt.Errorf("%w: %w", ErrSignature, err)
	}
	if header.Get("X-GitHub-Event") == "ping" {
		return engine.Run{}, ErrPing
	}
	if !utf8.Valid(body) {
		return engine.Run{}, fmt.Errorf("%w: the payload is not UTF-8 text", engine.ErrInvalid)
	}
	input := journal.Input{Piped: journal.Input{Text: t.Input, Piped: string(body)}.JoinText(), Untrusted: true}
	return runs.StartOnce(ctx, fmt.Sprintf("webhook %q %q %q", agent.Name, t.Webhook, delivery), newMessage(agent, t, input))
}

// verifySignature returns a deduplication key derived from signed data.
func verifySignature(secret spec.SigningSecret, header http.Header, body []byte) (delivery string, err error) {
	// GitHub signs neither its delivery id nor a timestamp, so the body's hash is the key.
	if signature := header.Get("X-Hub-Signature-256"); signature != "" {
		mac := hmac.New(sha256.New, []byte(secret.Text))
		mac.Write(body)
		if !hmac.Equal([]byte(strings.ToLower(signature)), fmt.Appendf(nil, "sha256=%x", mac.Sum(nil))) {
			return "", webhooks.ErrNoMatchingSignature
		}
		return fmt.Sprintf("body %x", sha256.Sum256(body)), nil
	}
	hook, err := webhooks.NewWebhookRaw(secret.Key)
	if err != nil {
		return "", err
	}
	return "id " + header.Get(webhooks.HeaderWebhookID), hook.Verify(body, header)
}

func newMessage(agent journal.AgentRef, t *spec.Trigger, input journal.Input) engine.Message {
	return engine.Message{Agent: agent, Persona: t.Persona, User: t.User, Input: input, Set: t.Set, Receivers: listReceiverIDs(t)}
}
