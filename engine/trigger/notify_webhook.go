package trigger

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/event"
	"github.com/bridle/bridle/spec"
)

type object = map[string]any

// postWebhook posts the status of run with a Standard Webhooks signature.
func (n *Notifier) postWebhook(ctx context.Context, receiver spec.Receiver, id string, queued notification, run engine.Run) error {
	if queued.IsForDetachedCalls {
		previous, err := n.Engine.RunBefore(ctx, queued.RunTransition)
		if err != nil || len(listNewApprovals(run, previous)) == 0 {
			return err
		}
	}
	if receiver.DelegatedOnly && queued.isWaiting() && !slices.ContainsFunc(run.Approvals, func(a engine.Approval) bool { return a.Delegated }) {
		return nil
	}
	hook, err := webhooks.NewWebhookRaw(receiver.Secret.Key)
	if err != nil {
		return err
	}
	now, body := time.Now(), n.buildPayload(run, receiver, queued.isWaiting())
	signature, err := hook.Sign(id, now, body)
	if err != nil {
		return err
	}
	header := http.Header{"Content-Type": {"application/json"}}
	header.Set(webhooks.HeaderWebhookID, id)
	header.Set(webhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	header.Set(webhooks.HeaderWebhookSignature, signature)
	err = postBody(ctx, receiver.URL, header, body)
	if failure, ok := errors.AsType[statusError](err); ok && failure.status == http.StatusGone {
		return nil
	}
	return err
}

// buildPayload encodes the status of run and where to act on it. Messages and
// call arguments are omitted: they require API authentication.
func (n *Notifier) buildPayload(run engine.Run, receiver spec.Receiver, isWaiting bool) []byte {
	kind, data := event.RunFinished, object{
		"id": run.ID, "conversation": run.Conversation, "agent": run.Agent, "persona": run.Persona,
		"user": run.User, "workspace": run.Workspace, "status": run.Status,
	}
	if isWaiting {
		kind = event.RunWaiting
		n.addPendingRequests(data, run)
	} else {
		data["unknown_writes"] = len(run.UnknownWrites())
		if run.Error != nil {
			data["error"] = object{"code": run.Error.Code}
		}
		if receiver.Output {
			data["output"] = run.Output
		}
	}
	body, _ := json.Marshal(object{"type": kind, "timestamp": run.UpdatedAt, "data": data})
	return body
}

func (n *Notifier) addPendingRequests(data object, run engine.Run) {
	approvals, questions, connections := []object{}, []object{}, []object{}
	for _, a := range run.Approvals {
		approval := object{"id": a.ID, "tool": a.Tool, "expires_at": a.ExpiresAt}
		if link := n.buildLink("approval", a.ID); link != "" {
			approval["url"] = link
		}
		approvals = append(approvals, approval)
	}
	for _, q := range run.Questions {
		questions = append(questions, object{"id": q.ID, "tool": q.Tool, "expires_at": q.ExpiresAt})
	}
	for _, c := range run.Connections {
		connections = append(connections, object{"source": c.Source})
	}
	data["approvals"], data["questions"], data["connections"] = approvals, questions, connections
	if run.TokenExpired {
		data["token_expired"] = true
	}
}
