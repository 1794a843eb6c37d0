// Package chatcompletions serves agents as the models of OpenAI's Chat Completions API. See docs/protocols.md.
package chatcompletions

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/bridle/bridle/cmd/bridle/internal/apitypes"
	"github.com/bridle/bridle/cmd/bridle/internal/chatsession"
	"github.com/bridle/bridle/cmd/bridle/internal/server/httpapi"
	"github.com/bridle/bridle/engine"
)

const (
	modelsPath      = "/v1/models"
	completionsPath = "/v1/chat/completions"
)

type object = map[string]any

type handler struct{ *httpapi.Env }

// Register adds the package's routes to router.
func Register(router *httpapi.Router) {
	h := handler{router.Env}
	router.Handle("GET "+modelsPath, httpapi.EphemeralAnonymous, h.listModels)
	router.Handle("POST "+completionsPath, httpapi.EphemeralAnonymous, h.createCompletion)
	router.SetErrorFormat(modelsPath, formatError)
	router.SetErrorFormat(completionsPath, formatError)
}

func (h handler) listModels(r *httpapi.Request) error {
	models := []object{}
	addModel := func(id string) {
		models = append(models, object{"id": id, "object": "model", "created": 0, "owned_by": "bridle"})
	}
	for _, agent := range h.Agents() {
		personas := agent.ListPersonas(r.User, r.GetOption("workspace"))
		if len(personas) > 0 {
			addModel(agent.Spec.Name)
		}
		for _, persona := range personas {
			if len(personas) > 1 {
				addModel(agent.Spec.Name + "/" + persona.Name)
			}
		}
	}
	return r.WriteOK(object{"object": "list", "data": models})
}

// completionRequest omits sampling settings and tools: the agent file defines those.
type completionRequest struct {
	Model          string
	Messages       []httpapi.ClientMessage
	User           string
	N              int
	Stream         bool
	ToolChoice     json.RawMessage       `json:"tool_choice"`
	ResponseFormat struct{ Type string } `json:"response_format"`
	StreamOptions  struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`
}

func validateRequest(body completionRequest, history []chatsession.Message) error {
	switch toolChoice := string(body.ToolChoice); {
	case len(history) == 0 || history[len(history)-1].Role != "user":
		return httpapi.Invalidf(`"messages" must end with a non-empty user message`)
	case body.N > 1:
		return httpapi.Invalidf(`"n" must be 1: an agent returns one answer`)
	case toolChoice == `"required"` || strings.HasPrefix(toolChoice, "{"):
		return httpapi.Invalidf(`"tool_choice" cannot require a tool: an agent calls only its own tools`)
	case body.ResponseFormat.Type != "" && body.ResponseFormat.Type != "text":
		return httpapi.Invalidf(`"response_format" must be text: the agent file defines the output format`)
	}
	return nil
}

func (h handler) createCompletion(r *httpapi.Request) error {
	var body completionRequest
	if err := r.ConsumeRateAndDecodeMessageLenient(&body); err != nil {
		return err
	}
	history, system, err := httpapi.ParseHistory(body.Messages)
	if err := cmp.Or(err, validateRequest(body, history)); err != nil {
		return err
	}
	body.Messages = nil // body outlives their files
	agentName, personaName, _ := strings.Cut(body.Model, "/")
	target, err := r.ResolveTarget(agentName, personaName)
	if errors.Is(err, engine.ErrNoAgent) {
		return apitypes.Problemf(http.StatusNotFound, "model_not_found", "agent %.80q was not found; %s lists the agents", agentName, modelsPath)
	} else if err != nil {
		return err
	}

	// A client that serves many users or chats with one API key can identify them in headers.
	chatID, webUIUserID, webUIChatID := r.Header.Get("Bridle-Chat"), r.Header.Get("X-OpenWebUI-User-Id"), r.Header.Get("X-OpenWebUI-Chat-Id")
	chat := &chatsession.Chat{
		Request:        chatsession.Request{Engine: h.Engine, Params: target.Params, Token: r.Token, History: history, System: system},
		Scope:          chatsession.Digest(target.Scope, body.User, chatID, webUIUserID, webUIChatID),
		IdempotencyKey: r.Header.Get("Idempotency-Key"),
		IsRetry:        cmp.Or(r.Header.Get("X-Stainless-Retry-Count"), "0") != "0",
		NoTools:        string(body.ToolChoice) == `"none"`,
	}
	if user := target.Params.User; chatID != "" || webUIChatID != "" { // without the persona, which an edit can also change
		chat.Name = chatsession.Digest(user.ID, user.Anonymous, user.Workspace, target.Spec.Name, body.User, chatID, webUIUserID, webUIChatID)
	}
	return r.WithStreamSlot(func() error {
		ctx, cancel := h.WithShutdownCancel(r.Context())
		defer cancel()
		out := &completionWriter{id: "chatcmpl-" + rand.Text(), created: time.Now().Unix(), params: body, request: r}
		return out.finishResponse(turn{h, r, chat, out}.writeReply(ctx))
	})
}

func formatError(problem *apitypes.Problem) any {
	errorType := "invalid_request_error"
	switch {
	case problem.Status == http.StatusTooManyRequests:
		errorType = "rate_limit_error"
	case problem.Status >= http.StatusInternalServerError:
		errorType = "server_error"
	}
	return object{"error": object{"message": problem.Detail, "type": errorType, "param": nil, "code": problem.Code}}
}
