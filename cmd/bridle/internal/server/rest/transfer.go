package rest

import (
	"fmt"
	"net/http"

	"github.com/bridle/bridle/cmd/bridle/internal/server/httpapi"
	"github.com/bridle/bridle/engine"
)

// transferConversation requires both credentials: the caller's, and the guest token of the conversation's owner.
func (h handler) transferConversation(r *httpapi.Request) error {
	var body struct {
		GuestToken         string `json:"guest_token"`
		Persona, Workspace string
	}
	if err := r.DecodeBody(httpapi.MaxBodyBytes, &body); err != nil {
		return err
	}
	guest, ok := h.Identity.VerifyAnonymousToken(body.GuestToken)
	if !ok {
		return fmt.Errorf("%.80q was %w", r.PathID(), engine.ErrNotFound)
	}
	head, err := h.Engine.Authorize(r.Context(), r.PathID(), guest)
	if err != nil { // a retry finds the conversation transferred
		head, err = h.Engine.Authorize(r.Context(), r.PathID(), r.User)
		return r.WriteResult(http.StatusOK, head, err)
	}
	agent, err := r.SelectAgent(head.Agent)
	if err != nil {
		return err
	}
	r.User.Workspace = body.Workspace
	head, err = h.Engine.Transfer(r.Context(), r.PathID(), guest, engine.ConversationParams{Agent: agent.Ref, Persona: body.Persona, User: r.User})
	return r.WriteResult(http.StatusOK, head, err)
}
