package rest

import (
	"errors"
	"net/http"
	"slices"

	"github.com/bridle/bridle/cmd/bridle/internal/server/httpapi"
	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/journal"
)

func (h handler) createConversation(r *httpapi.Request) error {
	var body struct{ Agent, Persona, Workspace string }
	if err := r.DecodeBody(httpapi.MaxBodyBytes, &body); err != nil {
		return err
	}
	agent, err := r.SelectAgent(body.Agent)
	if err != nil {
		return err
	}
	var created struct {
		journal.Head
		Token string `json:"token,omitempty"`
	}
	if r.Unauthenticated {
		r.User, created.Token = h.Identity.NewAnonymous()
	}
	r.User.Workspace = body.Workspace
	created.Head, err = h.Engine.Open(r.Context(), engine.ConversationParams{Agent: agent.Ref, Persona: body.Persona, User: r.User})
	if err == nil {
		r.Writer.Header().Set("Location", "conversations/"+created.ID)
	} else if r.Unauthenticated && errors.Is(err, engine.ErrForbidden) {
		err = httpapi.ErrUnauthenticated
	}
	return r.WriteResult(http.StatusCreated, created, err)
}

func (h handler) listConversations(r *httpapi.Request) error {
	limit, err := parsePageSize(r)
	if err != nil {
		return err
	}
	heads, next, err := h.Engine.SearchConversations(r.Context(), r.User, r.GetQuery("q"), r.GetQuery("cursor"), limit)
	if agent := r.GetQuery("agent"); agent != "" {
		heads = slices.DeleteFunc(heads, func(head engine.SearchResult) bool { return head.Agent != agent })
	}
	if workspace := r.GetQuery("workspace"); workspace != "" {
		heads = slices.DeleteFunc(heads, func(head engine.SearchResult) bool { return head.Workspace != "" && head.Workspace != workspace })
	}
	return httpapi.WriteList(r, heads, next, err)
}

// getConversation returns the whole transcript unless the request has a limit or a cursor.
func (h handler) getConversation(r *httpapi.Request) error {
	limit, err := parsePageSize(r)
	if err != nil {
		return err
	}
	if r.GetQuery("limit") == "" && r.GetQuery("cursor") == "" {
		limit = 0
	}
	transcript, err := h.Engine.GetTranscriptPage(r.Context(), r.PathID(), r.GetQuery("cursor"), limit)
	if !r.Operator {
		transcript = transcript.RedactForUser()
	}
	return r.WriteResult(http.StatusOK, transcript, err)
}

func (h handler) renameConversation(r *httpapi.Request) error {
	var body struct{ Title string }
	if err := r.DecodeBody(httpapi.MaxBodyBytes, &body); err != nil {
		return err
	}
	head, err := h.Engine.Rename(r.Context(), r.PathID(), body.Title)
	return r.WriteResult(http.StatusOK, head, err)
}

func (h handler) deleteConversation(r *httpapi.Request) error {
	return r.WriteResult(http.StatusNoContent, nil, h.Engine.Delete(r.Context(), r.PathID()))
}
