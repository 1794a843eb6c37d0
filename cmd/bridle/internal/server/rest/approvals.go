package rest

import (
	"net/http"

	"github.com/bridle/bridle/cmd/bridle/internal/server/httpapi"
	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/tool"
)

func (h handler) listApprovals(r *httpapi.Request) error {
	limit, err := parsePageSize(r)
	if err != nil {
		return err
	}
	isClosed, err := parseApprovalStatus(r)
	if err != nil {
		return err
	}
	if r.CanSeeAllUsers && isClosed {
		return httpapi.Invalidf("status=closed is an approver's history; operators use /v1/operator/audit")
	}
	if r.CanSeeAllUsers {
		approvals, next, err := h.Engine.Approvals(r.Context(), nil, r.GetQuery("cursor"), limit)
		return httpapi.WriteList(r, approvals, next, err)
	}
	approvals, next, err := h.Engine.ListInbox(r.Context(), engine.InboxQuery{
		Approver: r.User, Workspace: r.GetQuery("workspace"), Closed: isClosed, Cursor: r.GetQuery("cursor"), Limit: limit,
	})
	return httpapi.WriteList(r, approvals, next, err)
}

func (h handler) getApproval(r *httpapi.Request) error {
	isClosed, err := parseApprovalStatus(r)
	if err != nil {
		return err
	}
	findApproval := h.Engine.Approval
	if isClosed {
		findApproval = h.Engine.GetClosedApproval
	}
	approval, err := findApproval(r.Context(), r.PathID(), r.User)
	return r.WriteResult(http.StatusOK, approval, err)
}

func parseApprovalStatus(r *httpapi.Request) (isClosed bool, err error) {
	status := r.GetQuery("status")
	if status != "" && status != "pending" && status != "closed" {
		return false, httpapi.Invalidf("status must be pending or closed, not %.40q", status)
	}
	return status == "closed", nil
}

// decideApproval responds with ids only: an approver may see the approval, but not the conversation.
func (h handler) decideApproval(r *httpapi.Request) error {
	var body struct {
		Decision, Reason string
		Always           bool
		InAdvance        bool `json:"in_advance"`
	}
	if err := r.DecodeBody(httpapi.MaxBodyBytes, &body); err != nil {
		return err
	}
	if body.Decision != "approve" && body.Decision != "reject" && body.Decision != "withdraw" {
		return httpapi.Invalidf(`"decision" must be approve, reject or withdraw`)
	}
	runID, err := h.Engine.Decide(r.Context(), engine.Decision{
		Approval: r.PathID(), Approve: body.Decision == "approve", Withdraw: body.Decision == "withdraw", By: r.User, Token: r.Token,
		Reason: body.Reason, Always: body.Always, InAdvance: body.InAdvance,
	})
	r.SetRunHeader(runID)
	return r.WriteResult(http.StatusOK, map[string]string{"id": r.PathID(), "decision": body.Decision, "run": runID}, err)
}

func (h handler) answerQuestion(r *httpapi.Request) error {
	var answer tool.Answer
	if err := r.DecodeBody(httpapi.MaxBodyBytes, &answer); err != nil {
		return err
	}
	runID, err := h.Engine.Answer(r.Context(), r.PathID(), r.User, answer)
	r.SetRunHeader(runID)
	return r.WriteResult(http.StatusOK, map[string]string{"id": r.PathID(), "action": answer.Action, "run": runID}, err)
}
