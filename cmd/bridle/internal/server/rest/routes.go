// Package rest serves Bridle's own API for end users, and incoming webhooks. See docs/http-api.md.
package rest

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/bridle/bridle/cmd/bridle/internal/apitypes"
	"github.com/bridle/bridle/cmd/bridle/internal/server/httpapi"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/schemas"
	"github.com/bridle/bridle/spec"
)

const (
	defaultPageSize = 50
	maxPageSize     = 200
)

// SampleUser is a user of the demo.
type SampleUser struct {
	spec.User
	Token string `json:"token"`
}

type handler struct {
	*httpapi.Env
	sampleUsers []SampleUser
}

// Register adds the package's routes to router.
func Register(router *httpapi.Router, sampleUsers []SampleUser) {
	h := handler{router.Env, sampleUsers}
	router.Handle("GET /healthz", httpapi.Public, getHealth)
	router.Handle("GET /readyz", httpapi.Public, h.getReadiness)
	router.Handle("GET /openapi.json", httpapi.Public, getOpenAPI)
	router.Handle("GET /v1/me", httpapi.OptionalAuth, h.getCurrentUser)
	router.Handle("GET /v1/agents", httpapi.OptionalAuth, h.listAgents)
	router.Handle("GET /v1/agents/{agent}/commands", httpapi.OptionalAuth, h.listCommands)
	router.Handle("POST /v1/conversations", httpapi.OptionalAuth, h.createConversation)
	router.Handle("GET /v1/conversations", httpapi.EphemeralAnonymous, h.listConversations)
	router.Handle("GET /v1/conversations/{id}", httpapi.Authenticated, h.requireOwner("conv", h.getConversation))
	router.Handle("PATCH /v1/conversations/{id}", httpapi.Authenticated, h.requireOwner("conv", h.renameConversation))
	router.Handle("DELETE /v1/conversations/{id}", httpapi.Authenticated, h.requireOwner("conv", h.deleteConversation))
	router.Handle("POST /v1/conversations/{id}/transfer", httpapi.Authenticated, h.transferConversation)
	router.Handle("POST /v1/conversations/{id}/runs", httpapi.Authenticated, h.startRun)
	router.Handle("GET /v1/files/{id}", httpapi.Authenticated, h.requireOwner("file", h.getFile))
	router.Handle("GET /v1/runs/{id}", httpapi.Authenticated, h.requireOwner("run", getRun))
	router.Handle("GET /v1/runs/{id}/events", httpapi.Authenticated, h.requireOwner("run", h.getRunEvents))
	router.Handle("POST /v1/runs/{id}/cancel", httpapi.Authenticated, h.requireOwner("run", h.cancelRun))
	router.Handle("POST /v1/runs/{id}/feedback", httpapi.Authenticated, h.requireOwner("run", h.setFeedback))
	router.Handle("DELETE /v1/runs/{id}/feedback", httpapi.Authenticated, h.requireOwner("run", h.deleteFeedback))
	router.Handle("POST /v1/runs/{id}/messages", httpapi.Authenticated, h.requireOwner("run", h.steerRun))
	router.Handle("DELETE /v1/runs/{id}/connections/{source}", httpapi.Authenticated, h.requireOwner("run", h.declineSignIn))
	router.Handle("GET /v1/approvals", httpapi.EphemeralAnonymous, h.listApprovals)
	router.Handle("GET /v1/approvals/{id}", httpapi.Authenticated, h.getApproval)
	router.Handle("POST /v1/approvals/{id}", httpapi.Authenticated, h.decideApproval)
	router.Handle("POST /v1/questions/{id}", httpapi.Authenticated, h.requireOwner("que", h.answerQuestion))
	router.Handle("GET /v1/memories", httpapi.Authenticated, h.listMemories)
	router.Handle("DELETE /v1/memories/{agent}", httpapi.Authenticated, h.deleteMemories)
	router.Handle("DELETE /v1/memories/{agent}/{id}", httpapi.Authenticated, h.deleteMemories)
	router.Handle("POST /hooks/{agent}/{name}", httpapi.Public, h.receiveWebhook)
	if identity := h.Identity; identity.HasOIDC() {
		router.Handle("GET /auth/login", httpapi.OptionalAuth, h.redirectErrorToPage(identity.HandleLogin))
		router.Handle("GET /auth/callback", httpapi.OptionalAuth, h.redirectErrorToPage(identity.HandleCallback))
		router.Handle("POST /auth/logout", httpapi.Public, func(r *httpapi.Request) error { return identity.HandleLogout(r.Writer, r.Request) })
	}
}

// requireOwner calls handle only if authorizePathID succeeds.
func (h handler) requireOwner(idPrefix string, handle httpapi.HandlerFunc) httpapi.HandlerFunc {
	return func(r *httpapi.Request) error {
		if _, err := h.authorizePathID(r, idPrefix); err != nil {
			return err
		}
		return handle(r)
	}
}

// authorizePathID checks that the path's id has idPrefix and belongs to the caller. It returns
// the head of the id's conversation, or the zero Head for a caller who may see everything.
func (h handler) authorizePathID(r *httpapi.Request, idPrefix string) (journal.Head, error) {
	id := r.PathID()
	switch {
	case !strings.HasPrefix(id, idPrefix+"_") || idPrefix == "conv" && id != journal.GetConversationID(id):
		return journal.Head{}, fmt.Errorf("%.80q was %w", id, journal.ErrNotFound)
	case r.CanSeeAllUsers:
		return journal.Head{}, nil
	}
	return h.Engine.Authorize(r.Context(), id, r.User)
}

func parsePageSize(r *httpapi.Request) (int, error) {
	if !r.URL.Query().Has("limit") {
		return defaultPageSize, nil
	}
	limit, err := strconv.Atoi(r.GetQuery("limit"))
	if err != nil || limit < 1 {
		return 0, httpapi.Invalidf("limit must be a positive integer, not %.40q", r.GetQuery("limit"))
	}
	return min(limit, maxPageSize), nil
}

func getOpenAPI(r *httpapi.Request) error {
	r.Writer.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(r.Writer, schemas.OpenAPI) // fails only if the client has disconnected
	return nil
}

func getHealth(r *httpapi.Request) error { return r.WriteOK(map[string]string{"status": "ok"}) }

func (h handler) getReadiness(r *httpapi.Request) error {
	if err := h.Engine.Ready(r.Context()); err != nil {
		h.Logger.Warn("not ready", "error", err)
		return apitypes.Problemf(http.StatusServiceUnavailable, "not_ready", "the server is not accepting new runs")
	}
	return getHealth(r)
}

func (h handler) getCurrentUser(r *httpapi.Request) error {
	response := struct {
		User        *spec.User   `json:"user"`
		SignIn      string       `json:"sign_in,omitempty"`
		SignOut     string       `json:"sign_out,omitempty"`
		SampleUsers []SampleUser `json:"sample_users,omitempty"`
		Console     string       `json:"console,omitempty"`
	}{SampleUsers: h.sampleUsers}
	if !r.Unauthenticated {
		response.User = new(r.User)
		response.User.Claims = nil
	}
	if h.Identity.HasOIDC() {
		response.SignIn = "/auth/login"
	}
	if h.CanUseConsole(r) {
		response.Console = "/operator"
	}
	if r.HasSession {
		response.SignOut = "/auth/logout"
	}
	return r.WriteOK(response)
}
