package policy

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/internal/clip"
	"github.com/bridle/bridle/internal/decimal"
	"github.com/bridle/bridle/spec"
)

// DefaultApprovalTimeout is the timeout of an approval when no rule sets `expires`.
const DefaultApprovalTimeout = time.Hour

const maxRequestBytes = 2 << 10 // of the message that `show_request` shows

const reasonPossibleDuplicate = "An earlier call may have taken effect."

// ApprovalRequirement describes whether a call requires approval, and how it is requested.
type ApprovalRequirement struct {
	Reason                    string // empty if only a quota, or nothing, requires approval
	Rule, Condition           string // see journal.ApprovalRequested
	ShowRequest               bool
	Warning                   string
	Timeout                   time.Duration
	HasApproverRule           bool
	CanApproveForConversation bool

	ExceededQuotas map[string]decimal.Decimal // see journal.ApprovalRequested
	QuotaReason    string                     // describes ExceededQuotas
}

func (g Gate) evaluateApprovalRequirement(t *Tool, call *journal.Call, env *spec.Env) ApprovalRequirement {
	var requirement ApprovalRequirement
	var auto, isRequired bool
	var askingRule *spec.Approval // the first whose `when` applies, or else whose `auto` is not true
	for _, rule := range g.matchApprovalRules(env) {
		if rule.When != nil && !isRequired {
			isRequired, askingRule, requirement.Condition = true, &rule, rule.When.String()
		}
		requirement.ShowRequest = requirement.ShowRequest || rule.ShowRequest
		requirement.HasApproverRule = requirement.HasApproverRule || rule.By != nil
		if rule.Expires > 0 {
			requirement.Timeout = min(cmp.Or(requirement.Timeout, rule.Expires), rule.Expires)
		}
	}
	for _, rule := range g.Agent.Approvals { // `auto` applies even if the rule's `when` is false
		if rule.Auto != nil && rule.Tools.Match(env.Tool) {
			isAuto, err := rule.Auto.Bool(env)
			auto, isRequired = auto || isAuto, isRequired || err != nil
			if !isAuto && askingRule == nil {
				askingRule, requirement.Condition = &rule, "not ("+rule.Auto.String()+")"
			}
		}
	}
	requirement.Timeout = cmp.Or(requirement.Timeout, DefaultApprovalTimeout)
	if n := g.State.CountUnknownWrites(t.ID); n > 0 {
		requirement.Warning = fmt.Sprintf("%d earlier call(s) of %s ended with an unknown outcome and may have taken effect. Check before you approve this one.", n, t.ID)
	} else if t.Write && slices.Contains(g.State.ListToolsWithDuplicateRisk(), t.ID) {
		requirement.Warning = fmt.Sprintf("An earlier answer in this chat, or to the same message, called %s too. Check that this does not repeat it.", t.ID)
	}
	hasConfirmationLink := t.Config.Prepare != nil && t.Config.Prepare.Link != nil
	requirement.CanApproveForConversation = !isRequired && !requirement.HasApproverRule && !hasConfirmationLink && requirement.Warning == ""

	switch {
	case requirement.Warning != "":
		requirement.Reason = reasonPossibleDuplicate
	case isRequired:
		requirement.setAskingRule(askingRule)
	case auto || requirement.CanApproveForConversation && slices.Contains(g.State.GrantedTools, t.ID):
	case t.Write && askingRule != nil:
		requirement.setAskingRule(askingRule)
	case t.Write:
		requirement.Reason = "It can change something."
	case t.OpenWorld && slices.ContainsFunc(call.SourcesRead, func(source string) bool { return source != t.Source.Name }):
		requirement.Reason = "It could carry another source's data to the outside."
	}
	if requirement.Rule == "" || requirement.Condition == "true" {
		requirement.Condition = ""
	}
	return requirement
}

func (r *ApprovalRequirement) setAskingRule(rule *spec.Approval) {
	r.Rule, r.Reason = rule.Name, "An approval rule asks for a person."
	if rule.IsNamed {
		r.Reason = fmt.Sprintf("The rule “%s” asks for a person.", rule.Name)
	}
}

// matchApprovalRules returns the approval rules that match env.Tool, except those whose `when` is false.
func (g Gate) matchApprovalRules(env *spec.Env) (rules []spec.Approval) {
	for _, rule := range g.Agent.Approvals {
		if !rule.Tools.Match(env.Tool) {
			continue
		}
		if rule.When != nil {
			if applies, err := rule.When.Bool(env); err == nil && !applies {
				continue
			}
		}
		rules = append(rules, rule)
	}
	return rules
}

// MayDecide reports whether approver may decide approval. It does not use g.Tools.
// The result must be discarded if g.Facts.HasMissing is true afterwards.
func (g Gate) MayDecide(approval *journal.Approval, approver spec.User) bool {
	owner := g.State.User
	isOwner := approver.ID == owner.ID && approver.Anonymous == owner.Anonymous
	isWorkspaceMember := owner.Workspace == "" || approver.Workspace == owner.Workspace || slices.Contains(approver.Workspaces, owner.Workspace)
	if !isWorkspaceMember || approver.Anonymous && !isOwner { // anyone can get a second anonymous id
		return false
	}
	call := g.State.Call(approval.Call)
	if !slices.ContainsFunc(g.Agent.Approvals, func(rule spec.Approval) bool { return rule.By != nil && rule.Tools.Match(call.Tool) }) {
		return isOwner
	}
	env := g.BuildCallEnv(call, approval.Write, DecodeArgs(approval.Args))
	env.Approver = approver
	env.Approver.Workspace = owner.Workspace
	hasApproverRule := false
	for _, rule := range g.matchApprovalRules(env) {
		if rule.By != nil && !rule.By.IsTrue(env) {
			return false
		}
		hasApproverRule = hasApproverRule || rule.By != nil
	}
	return hasApproverRule || isOwner
}

// MightDecide is false only if agent's rules, which may be nil, delegate no approval
// in the inbox queue of sample to approver.
func MightDecide(agent *spec.Agent, sample journal.AuditRecord, approver spec.User) (isPossible bool) {
	if agent == nil {
		return false
	}
	env := spec.Env{Approver: approver, Now: agent.Now()}
	env.Approver.Workspace = sample.Workspace
	for _, rule := range agent.Approvals {
		if rule.By == nil || !rule.Tools.Match(sample.Tool) {
			continue
		}
		isAccepted := rule.ByFilter.Accepts(env, sample.Inbox.Operands)
		if !isAccepted && (rule.When == nil || rule.When.String() == "true") { // it applies to every call
			return false
		}
		isPossible = isPossible || isAccepted
	}
	return isPossible
}

// ExplainOutdatedApproval returns why approval no longer covers the call that result describes, or "" if it does.
func (g Gate) ExplainOutdatedApproval(approval *journal.Approval, result CheckResult) string {
	switch {
	case string(approval.Args) != string(result.Args):
		return "The arguments changed after they were approved."
	case result.Approval.Warning != "" && result.Approval.Warning != approval.Warning:
		return result.Approval.Reason
	case !coversExceededQuotas(approval, result.Approval):
		return "The earlier approval did not cover exceeding a quota."
	case !g.MayDecide(approval, approval.Decision.By):
		return "The rules now ask for another approver."
	case g.isPreviewOutdated(approval, result):
		return "What the preview showed has changed since it was approved, or cannot be read again."
	}
	return ""
}

// isPreviewOutdated reports whether fresh lookups change the preview that was approved. It is
// false after a send attempt, since the call's own effect may be what changed them.
func (g Gate) isPreviewOutdated(approval *journal.Approval, result CheckResult) bool {
	call := g.State.Call(approval.Call)
	if approval.PreviewTime.IsZero() || call.SendCount > 0 {
		return false
	}
	env := g.BuildCallEnv(call, result.Tool.Write, DecodeArgs(result.Args))
	env.Now = approval.PreviewTime.In(env.Now.Location())
	return g.renderPreview(result.Tool, env) != approval.Preview
}

func (g Gate) renderPreview(t *Tool, env *spec.Env) string {
	return g.RedactSecrets(g.renderTemplate(t.Config.Preview, t, env))
}

// BuildApprovalRequest builds the approval request for a call that has passed CheckCall.
func (g Gate) BuildApprovalRequest(call *journal.Call, result CheckResult, now time.Time) *journal.ApprovalRequested {
	request := &journal.ApprovalRequested{
		ID: g.State.NextApprovalID(), Call: call.ID, Args: result.Args, RedactedArgs: result.RedactedArgs, Write: result.Tool.Write,
		Reason: strings.TrimSpace(result.Approval.Reason + " " + result.Approval.QuotaReason), Warning: result.Approval.Warning, ExpiresAt: now.Add(result.Approval.Timeout),
		Delegated: result.Approval.HasApproverRule, CanApproveForConversation: result.Approval.CanApproveForConversation, ExceededQuotas: result.Approval.ExceededQuotas,
		RequiresManualDecision: result.Approval.Warning != "" || result.Approval.ExceededQuotas != nil,
	}
	request.Rule, request.Condition = result.Approval.Rule, g.RedactSecrets(result.Approval.Condition)
	if result.Approval.ShowRequest {
		input := g.State.FindRequest(call)
		request.Request = clip.Truncate(g.RedactSecrets(cmp.Or(input.Text, input.Piped)), maxRequestBytes)
	}
	if len(call.DetachedPeers) > 0 && request.Warning == "" {
		request.Warning = fmt.Sprintf("Another call of %s in this chat was waiting for approval when this one was made. Check that this does not repeat it.", call.Tool)
	}
	env := g.BuildCallEnv(call, result.Tool.Write, DecodeArgs(result.Args))
	operands := spec.Operands{}
	for _, rule := range g.Agent.Approvals {
		if rule.Tools.Match(call.Tool) {
			rule.ByFilter.CollectOperands(env, operands)
		}
	}
	if len(operands) > 0 {
		request.Operands = operands
	}
	// The arguments are shown even if the preview cannot be rendered.
	request.Preview, request.Facts = g.renderPreview(result.Tool, env), g.ListFacts()
	if request.Preview != "" && result.Tool.Config.Preview.CallsLookup() {
		request.PreviewTime = env.Now.UTC()
	}
	if prepare := result.Tool.Config.Prepare; prepare != nil {
		if prepare.Link != nil {
			link, _ := prepare.Link.Eval(env)
			text, _ := link.(string)
			request.Link = SanitizeWebLink(text)
		}
		if preparedExpiry := call.PreparedAt.Add(prepare.Expires); prepare.Expires > 0 && preparedExpiry.Before(request.ExpiresAt) {
			request.ExpiresAt = preparedExpiry
		}
	}
	return request
}

// SanitizeWebLink returns link if it is an http or https URL, and "" otherwise.
func SanitizeWebLink(link string) string {
	if u, err := url.Parse(link); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return ""
	}
	return link
}
