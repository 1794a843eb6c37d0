package trigger

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/jobs"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/spec"
)

const (
	notificationKind = "notice"
	deliveryTimeout  = 15 * time.Second
	commitTimeout    = time.Hour     // for a transition that is not committed yet
	rateLimitTimeout = 4 * time.Hour // after it, a rate limit counts as a failed attempt
	staleAge         = time.Minute   // an older message is sent only if its request is still pending
)

// errRejected marks a failure that a retry of the same notification would repeat.
var errRejected = errors.New("the receiver rejected it")

// Notifier sends the notifications of `notify`. Pass its EnqueueNotifications to the engine's Options.
type Notifier struct {
	Engine    *engine.Engine
	Queue     jobs.Queue
	Agents    func(journal.AgentRef) (*engine.Agent, error)
	PublicURL string // of the chat page, if there is one
	SMTP      SMTP
	Logger    *slog.Logger
}

// notification is a job's payload. The receiver's address and credentials are read when it is sent.
type notification struct {
	engine.RunTransition
	Receiver string `json:"receiver"`          // a configuredReceiver's id
	Request  string `json:"request,omitempty"` // the message's requestID, if the transition has several messages

	// IsForDetachedCalls reports the approvals that a finished run leaves pending, and not its end.
	IsForDetachedCalls bool `json:"for_detached_calls,omitempty"`
}

func (q notification) isWaiting() bool { return !q.Finished || q.IsForDetachedCalls }

// configuredReceiver is a receiver with its position in the agent file.
type configuredReceiver struct {
	spec.Receiver
	id       string
	position string // for errors, since many URLs contain a secret
}

func hashValues(parts ...any) string {
	return fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendln(nil, parts...)))
}

// listReceiverIDs returns an id for each receiver of t. An edit elsewhere in the file does
// not change them, and receivers of two triggers share one only if their options are equal.
func listReceiverIDs(t *spec.Trigger) (ids []string) {
	for _, r := range t.Notify {
		ids = append(ids, hashValues(t.Webhook, r.Destination(), r.Format, r.Waiting, r.Finished, r.Output, r.DelegatedOnly, r.Workspaces))
	}
	return ids
}

// listReceivers returns the receivers of the trigger that started the run of transition, and then the agent's.
func listReceivers(agent *spec.Agent, transition engine.RunTransition) (receivers []configuredReceiver) {
	for triggerIndex, t := range agent.Triggers {
		for i, id := range listReceiverIDs(t) {
			if slices.Contains(transition.Receivers, id) {
				receivers = append(receivers, configuredReceiver{t.Notify[i], id, fmt.Sprintf("entry %d of `notify` in trigger %d", i+1, triggerIndex+1)})
			}
		}
	}
	for i, r := range agent.Notify {
		receivers = append(receivers, configuredReceiver{r, hashValues(r.Destination()), fmt.Sprintf("entry %d of `notify`", i+1)})
	}
	return receivers
}

// RegisterHandler registers the job handler. Call it before Queue.Work.
func (n *Notifier) RegisterHandler() { n.Queue.Handle(notificationKind, n.deliverNotification) }

// EnqueueNotifications enqueues a notification for each destination that subscribes to transition.
func (n *Notifier) EnqueueNotifications(transition engine.RunTransition) error {
	agent, err := n.Agents(transition.Agent)
	if err != nil {
		n.Logger.Warn("skipped notifications because the agent file does not load", "conversation", transition.Conversation)
		return nil //nolint:nilerr // it must not keep the run from ending
	}
	keys := map[string]bool{}
	for _, r := range listReceivers(agent.Spec, transition) {
		if r.Workspaces != nil && !slices.Contains(r.Workspaces, transition.Workspace) {
			continue
		}
		key := "msg_" + hashValues(transition.Conversation, transition.Record, transition.At.UnixMilli(), r.Destination())
		addOnce := func(key string, isForDetachedCalls bool) {
			if !keys[key] {
				keys[key], err = true, errors.Join(err, n.addJob(key, notification{RunTransition: transition, Receiver: r.id, IsForDetachedCalls: isForDetachedCalls}))
			}
		}
		if transition.Finished && r.Finished || !transition.Finished && r.Waiting {
			addOnce(key, false)
		}
		if transition.HasDetachedCalls && r.Waiting {
			addOnce("msg_"+hashValues(key), true)
		}
	}
	return err
}

func (n *Notifier) addJob(key string, queued notification) error {
	payload, _ := json.Marshal(queued)
	return n.Queue.Add(context.Background(), jobs.Job{Kind: notificationKind, Key: key, Payload: payload})
}

func (n *Notifier) deliverNotification(ctx context.Context, job jobs.Job) error {
	var queued notification
	if err := json.Unmarshal(job.Payload, &queued); err != nil {
		return err
	}
	run, err := n.Engine.RunAt(ctx, queued.RunTransition)
	absent, age := errors.Is(err, engine.ErrNotCommitted) || errors.Is(err, engine.ErrNotFound), time.Since(queued.At)
	switch {
	case absent && age < commitTimeout:
		return jobs.RetryAfter(max(age, 100*time.Millisecond))
	case absent || errors.Is(err, engine.ErrStateConflict):
		return nil
	case err != nil:
		return err
	}
	agent, err := n.Agents(queued.Agent)
	if err != nil { // whose text may quote the file
		return fmt.Errorf("notification for run %s: the file of agent %q does not load", run.ID, run.Agent)
	}
	receivers := listReceivers(agent.Spec, queued.RunTransition)
	i := slices.IndexFunc(receivers, func(r configuredReceiver) bool { return r.id == queued.Receiver })
	if i < 0 {
		n.Logger.Warn("dropped a notification whose receiver is no longer in `notify`", "run", run.ID)
		return nil
	}
	receiver := receivers[i]
	if receiver.Format == spec.FormatWebhook {
		err = n.postWebhook(ctx, receiver.Receiver, job.Key, queued, run)
	} else {
		err = n.deliverMessages(ctx, receiver.Receiver, job.Key, queued, run, agent.Spec.Timezone)
	}
	limited, isRateLimited := errors.AsType[rateLimitError](err)
	switch {
	case err == nil:
		return nil
	case isRateLimited && age < rateLimitTimeout:
		return jobs.RetryAfter(min(limited.delay, rateLimitTimeout))
	case errors.Is(err, errRejected):
		n.Logger.Error("a notification was not delivered, and is not retried", "run", run.ID, "receiver", receiver.position, "error", err)
		return nil
	}
	return fmt.Errorf("notification for run %s to %s: %w", run.ID, receiver.position, err)
}

// deliverMessages sends the one message of queued. If there are several, it enqueues a job for each, so that a retry repeats no other.
func (n *Notifier) deliverMessages(ctx context.Context, receiver spec.Receiver, key string, queued notification, run engine.Run, zone *time.Location) error {
	messages := []message{n.buildFinishedMessage(run, receiver)}
	if queued.isWaiting() {
		previous, err := n.Engine.RunBefore(ctx, queued.RunTransition)
		if err != nil {
			return err
		}
		messages = n.buildWaitingMessages(run, previous, receiver, zone)
	}
	messages = slices.DeleteFunc(messages, func(m message) bool { return queued.Request != "" && m.requestID != queued.Request })
	if len(messages) == 1 {
		if queued.isWaiting() && time.Since(queued.At) > staleAge {
			current, err := n.Engine.Run(ctx, run.ID)
			if err != nil || !isRequestPending(current, messages[0].requestID) {
				return err
			}
		}
		return n.sendMessage(ctx, receiver, key, messages[0])
	}
	for _, m := range messages {
		queued.Request = m.requestID
		if err := n.addJob("msg_"+hashValues(key, m.requestID), queued); err != nil {
			return err
		}
	}
	return nil
}

func (n *Notifier) sendMessage(ctx context.Context, receiver spec.Receiver, id string, m message) error {
	switch receiver.Format {
	case spec.FormatSlack:
		return postToSlack(ctx, receiver, m)
	case spec.FormatNtfy:
		return postToNtfy(ctx, receiver, m)
	default:
		return n.SMTP.sendEmail(ctx, receiver.Email, id, m)
	}
}

// buildLink returns the chat page's address for an approval or a conversation, or "" if there is no page.
func (n *Notifier) buildLink(kind, id string) string {
	if n.PublicURL == "" {
		return ""
	}
	return strings.TrimRight(n.PublicURL, "/") + "/#" + kind + "=" + id
}
