package rest

import (
	"net/http"

	"github.com/bridle/bridle/cmd/bridle/internal/server/httpapi"
	"github.com/bridle/bridle/engine/journal"
)

func (h handler) setFeedback(r *httpapi.Request) error {
	var feedback journal.Feedback
	if err := r.DecodeBody(httpapi.MaxBodyBytes, &feedback); err != nil {
		return err
	}
	if feedback.Rating == "" {
		return httpapi.Invalidf(`"rating" is required, and must be up or down`)
	}
	return r.WriteCurrentRun(http.StatusOK, h.Engine.SetFeedback(r.Context(), r.PathID(), r.User, feedback))
}

func (h handler) deleteFeedback(r *httpapi.Request) error {
	return r.WriteResult(http.StatusNoContent, nil, h.Engine.SetFeedback(r.Context(), r.PathID(), r.User, journal.Feedback{}))
}
